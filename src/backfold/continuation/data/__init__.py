"""Reading and judging the data: from a file or arrays to the `Inversion` that every solver is given.

`columns` and `tables` read files, and `measurement` and `bins` check arrays. `noise` and `correlation` find the noise,
`times` finds beta, and `survey` the Hartree term, the window and the norm. `judgement` says what is wrong with a fit.
"""
