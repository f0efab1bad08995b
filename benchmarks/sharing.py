"""Shared against separate manifolds, on two spectra that played no part in choosing between them.

    python benchmarks/sharing.py

Both get the same forward model, and are scored on the true simulator.
"""

from unseen import UNSEEN

import backfold as bf


def main():
    for problem in UNSEEN["coating"], bf.problems.get("metamaterial-dipole"):
        methods = [bf.MMN(), bf.MMN(shared=False)]
        print(problem.name, bf.compare(*problem.sample(10_000), methods, simulator=problem), sep="\n", flush=True)


if __name__ == "__main__":
    main()
