"""backfold continue"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from backfold.cli.options import Reading
from backfold.cli.values import as_effort, require_apart
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.errors import InputError, listing
from backfold.notes import note

if TYPE_CHECKING:
    import pandas as pd

    from backfold.continuation import Spectrum
    from backfold.continuation.solvers import SolverSettings
    from backfold.data.arrays import Array

_SOLVERS = Parameter(group="Solvers")
_Name = Literal["maxent", "poles", "inn", "som", "tikhonov", "least-squares", "all"]


def continue_(
    data: Path,
    /,
    *,
    kind: Literal["tau", "matsubara"],
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    plot: Path | None = None,
    columns: str | None = None,
    statistics: Literal["fermion", "boson"] | None = None,
    beta: float | None = None,
    omega: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    norm: float | None = None,
    errors: Path | None = None,
    covariance: Path | None = None,
    bins: bool = False,
    max_frequency: float | None = None,
    first_index: Literal[0, 1] | None = None,
    symmetric: bool = False,
    off_diagonal: bool = False,
    matrix: bool = False,
    method: Annotated[_Name | None, _SOLVERS] = None,
    alpha: Annotated[Literal["chi2-kink", "classic", "bryan"] | None, _SOLVERS] = None,
    default_model: Annotated[Path | None, _SOLVERS] = None,
    blur: Annotated[float | None, _SOLVERS] = None,
    poles: Annotated[Path | None, _SOLVERS] = None,
    network: Annotated[Path | None, _SOLVERS] = None,
    save_network: Annotated[Path | None, _SOLVERS] = None,
    effort: Annotated[str, _SOLVERS] = "normal",
    seed: Annotated[int, _SOLVERS] = 0,
    layout: Reading = AUTOMATIC,
) -> None:
    """Turn G(tau) or G(i omega_n) into a real-frequency spectrum.

    Whatever is left out is read off the data, and noted.

    Parameters
    ----------
    data
        A table of the grid, the values and their errors. Further blocks or columns are further cases.
    kind
        Whether the grid is imaginary times or Matsubara frequencies.
    output
        The table of omega, the spectrum, its band and the complex function; standard output if left out.
    plot
        A figure of the spectrum and the residuals, or a map of many cases (png, pdf or svg).
    columns
        What each column holds, as a comma list of grid, value, error, re, im, re_error, im_error, block, skip.
    statistics
        Matsubara frequencies tell; imaginary times are fermionic unless told. Bosons give A(omega) / omega.
    beta
        The inverse temperature.
    omega
        The real frequencies, as LOW:HIGH or LOW:HIGH:COUNT.
    norm
        The integral of the spectrum.
    errors
        A file with the error bars, in the same rows as the data.
    covariance
        A file with the covariance of the mean, as a matrix or as rows of i, j and value. It replaces the error bars.
    bins
        The file's blocks, columns or rows are raw Monte Carlo bins. They give the mean, its noise and a band.
    max_frequency
        The highest Matsubara frequency to fit.
    first_index
        Where the grid holds indices: that of the lowest Matsubara frequency, or of tau = 0.
    symmetric
        The spectrum is even. Times up to beta / 2 are then enough.
    off_diagonal
        The spectrum may change sign.
    matrix
        The file's blocks or columns are the elements of one matrix: row by row, or labelled by row and column.
    method
        The solver: maxent if left out. poles finds sharp lines, inn gives a 90% band, and all runs every one.
    alpha
        How maxent weighs the entropy: chi2-kink if left out.
    default_model
        A table of omega and maxent's default model; else a single band if that nearly fits, or flat.
    blur
        The width of maxent's preblur, or 0 for none.
    poles
        Where to write the table of poles and their residues.
    network
        A saved network for inn to use instead of training one.
    save_network
        Where to keep the network that inn trains.
    effort
        How long inn trains: quick, normal, thorough, or a multiple of the normal time.
    seed
        The seed for som, inn and the band from bins.
    """
    import pandas as pd

    from backfold.continuation import TrainedINN, continue_matrix, continue_spectrum
    from backfold.continuation.data.tables import greens_function
    from backfold.data.files import check_output
    from backfold.data.tables.read import read_columns
    from backfold.data.tables.write import check_table_output, write_table

    inputs = [data, errors, covariance, default_model, network]
    check_table_output(output, inputs)
    check_table_output(poles, inputs)
    check_output(save_network, inputs)
    if plot:
        from backfold.reports.saving import check_figure_output
        from backfold.reports.spectra import plot_spectra

        check_figure_output(plot, inputs)
    require_apart(output, plot, save_network, poles)
    if errors and (covariance or bins):
        raise InputError("Give the noise once: by --errors, --covariance or --bins.")
    scalar = [covariance, bins, symmetric, off_diagonal, alpha, default_model, blur, poles, network, save_network]
    if matrix and (any(scalar) or blur == 0 or method not in (None, "maxent")):
        raise InputError(
            "--matrix has its own maximum entropy, and takes only the options for the grid and error bars."
        )

    first, *others = _methods(method, alpha, blur, effort, default_model, poles, network, save_network)
    bars = read_columns(errors) if errors else None
    given = greens_function(read_columns(data, layout), kind, columns, bars, many=bins or matrix)
    shared: dict[str, Any] = {"kind": kind, "statistics": statistics or given.statistics, "beta": beta, "norm": norm}
    shared |= {"omega": omega and _frequencies(omega), "max_frequency": max_frequency, "first_index": first_index}
    if matrix:
        elements = continue_matrix(given.grid, *given.matrices(), **shared)
        note(f"maxent: chi2 = {elements.chi2:.1f} for {elements.points} points.")
        write_table(elements.to_frame(), output)
        if plot:
            plot_spectra(elements, plot)
        return

    samples, labels = given.bins() if bins else (None, given.labels)
    spectrum = continue_spectrum(
        given.grid,
        None if bins else given.values,
        None if covariance or bins else given.errors,
        covariance=read_columns(covariance, Layout(header="no", runs_in="rows")) if covariance else None,
        bins=samples,
        symmetric=symmetric or None,
        off_diagonal=off_diagonal,
        labels=labels,
        method=first,
        seed=seed,
        **shared,
    )
    spectra = [spectrum, *(spectrum.using(other, seed) for other in others)]
    if spectrum.problem.measurement.axis.statistics == "boson":
        note("The spectrum of bosons is A(omega) / omega.")
    for each in spectra:
        note(f"{each.method.name}: chi2 = {listing(f'{value:.1f}' for value in each.chi2)} for {each.points} points.")
        if save_network and isinstance(each.method, TrainedINN):
            each.method.save(save_network)
        if poles and each.poles.size:
            write_table(_pole_table(each), poles)
    table = pd.concat({each.method.name: each.to_frame() for each in spectra}, names=["method"])
    write_table(table.reset_index("method", drop=not others).reset_index(drop=True), output)
    if plot:
        plot_spectra(spectra, plot)


def _methods(
    name: str | None,
    alpha: str | None,
    blur: float | None,
    effort: str,
    default_model: Path | None,
    poles: Path | None,
    network: Path | None,
    save: Path | None,
) -> list[SolverSettings]:
    """The solvers to run. A saved network comes first, since it brings the frequencies."""
    from backfold.continuation import INN, METHODS, MaxEnt, TrainedINN

    name = name or ("inn" if network or save else "poles" if poles else "maxent")
    every = {**METHODS, "inn": INN(effort=as_effort(effort))}
    methods = every if name == "all" else {name: every[name]}
    if (network or save) and "inn" not in methods:
        raise InputError(f"--network and --save-network belong to --method inn, not {name}.")
    if poles and "poles" not in methods:
        raise InputError(f"--poles belongs to --method poles, not {name}.")
    if alpha or default_model or blur is not None:
        if "maxent" not in methods:
            raise InputError(f"--alpha, --blur and --default-model belong to --method maxent, not {name}.")
        methods["maxent"] = MaxEnt(alpha or MaxEnt.alpha, _model(default_model) if default_model else None, blur)
    if network:
        del methods["inn"]
        return [TrainedINN.load(network), *methods.values()]
    return list(methods.values())


def _pole_table(spectrum: Spectrum) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    found = np.isfinite(spectrum.poles)
    poles, residues = spectrum.poles[found], spectrum.residues[found]
    parts = {"pole_re": poles.real, "pole_im": poles.imag, "residue_re": residues.real, "residue_im": residues.imag}
    return pd.DataFrame({"case": np.nonzero(found)[0] + 1, **parts})


def _model(path: Path) -> Callable[[Array], Array]:
    import numpy as np

    from backfold.continuation.data.measurement import numbers
    from backfold.data.tables.read import read_table

    table = numbers(str(path), read_table(path).dropna(axis="columns", how="all"))
    if table.shape[1] != 2:
        raise InputError(f"{path} must have two columns, omega and the default model; it has {table.shape[1]}.")
    omega, model = table[np.argsort(table[:, 0])].T
    return lambda frequencies: np.interp(frequencies, omega, model)


def _frequencies(text: str) -> Array:
    import numpy as np

    from backfold.continuation.data.survey import FREQUENCIES, MOST_FREQUENCIES

    low, _, rest = text.partition(":")
    high, _, count = rest.partition(":")
    try:
        with np.errstate(invalid="ignore"):
            # One past the limit is enough for the library to refuse.
            return np.linspace(float(low), float(high), min(int(count or FREQUENCIES), MOST_FREQUENCIES + 1))
    except ValueError as error:
        raise InputError(f"--omega must be LOW:HIGH or LOW:HIGH:COUNT, such as -8:8:201; got {text!r}.") from error
