"""backfold continue"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from backfold.cli.options import Reading
from backfold.cli.values import as_effort, require_apart
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.errors import InputError, listing
from backfold.notes import note

if TYPE_CHECKING:
    from backfold.continuation.methods import Method
    from backfold.data.arrays import Array

_SOLVERS = Parameter(group="Solvers")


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
    covariance: Path | None = None,
    method: Annotated[Literal["maxent", "inn", "som", "tikhonov", "least-squares", "all"] | None, _SOLVERS] = None,
    alpha: Annotated[Literal["chi2-kink", "classic", "bryan"] | None, _SOLVERS] = None,
    default_model: Annotated[Path | None, _SOLVERS] = None,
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
        The table of omega, spectrum, low and high; standard output if left out.
    plot
        A figure of the spectrum and the residuals (png, pdf or svg).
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
    covariance
        A file with the covariance matrix of the mean, used in place of the error bars.
    method
        The solver: maxent if left out. inn gives a 90% band; all runs every one.
    alpha
        How maxent weighs the entropy: chi2-kink if left out.
    default_model
        A table of omega and maxent's default model; flat if left out.
    network
        A saved network for inn to use instead of training one.
    save_network
        Where to keep the network that inn trains.
    effort
        How long inn trains: quick, normal, thorough, or a multiple of the normal time.
    seed
        The seed for som and inn.
    """
    import numpy as np
    import pandas as pd

    from backfold.continuation import TrainedINN, continue_spectrum
    from backfold.continuation.columns import greens_function
    from backfold.data.files import check_output
    from backfold.data.tables.read import read_table
    from backfold.data.tables.write import check_table_output, write_table

    inputs = [data, covariance, default_model, network]
    check_table_output(output, inputs)
    check_output(save_network, inputs)
    if plot:
        from backfold.reports.saving import check_figure_output
        from backfold.reports.spectra import plot_spectra

        check_figure_output(plot, inputs)
    require_apart(output, plot, save_network)

    first, *others = _methods(method, alpha, effort, default_model, network, save_network)
    given = greens_function(read_table(data, layout), kind, columns)
    spectrum = continue_spectrum(
        given.grid,
        given.values,
        None if covariance else given.errors,
        kind=kind,
        statistics=statistics or given.statistics,
        beta=beta,
        omega=None if omega is None else _frequencies(omega),
        norm=norm,
        covariance=read_table(covariance, Layout(header="no", runs_in="rows")) if covariance else None,
        method=first,
        seed=seed,
    )
    spectra = [spectrum, *(spectrum.using(other, seed) for other in others)]
    if spectrum.problem.measurement.axis.statistics == "boson":
        note("The spectrum of bosons is A(omega) / omega.")
    for each in spectra:
        chi2 = listing(f"{value:.1f}" for value in np.atleast_1d(each.chi2))
        note(f"{each.method.name}: chi2 = {chi2} for {each.points} points.")
        if save_network and isinstance(each.method, TrainedINN):
            each.method.save(save_network)
    table = pd.concat({each.method.name: each.to_frame() for each in spectra}, names=["method"])
    write_table(table.reset_index("method", drop=not others).reset_index(drop=True), output)
    if plot:
        plot_spectra(spectra, plot)


def _methods(
    name: str | None,
    alpha: str | None,
    effort: str,
    default_model: Path | None,
    network: Path | None,
    save: Path | None,
) -> "list[Method]":
    """The solvers to run. A saved network comes first, since it brings the frequencies."""
    from backfold.continuation import INN, METHODS, MaxEnt, TrainedINN

    name = name or ("inn" if network or save else "maxent")
    every = {**METHODS, "inn": INN(effort=as_effort(effort))}
    methods = every if name == "all" else {name: every[name]}
    if (network or save) and "inn" not in methods:
        raise InputError(f"--network and --save-network belong to --method inn, not {name}.")
    if alpha or default_model:
        if "maxent" not in methods:
            raise InputError(f"--alpha and --default-model belong to --method maxent, not {name}.")
        methods["maxent"] = MaxEnt(alpha or MaxEnt.alpha, _model(default_model) if default_model else None)
    if network:
        del methods["inn"]
        return [TrainedINN.load(network), *methods.values()]
    return list(methods.values())


def _model(path: Path) -> "Callable[[Array], Array]":
    import numpy as np

    from backfold.continuation.measurement import numbers
    from backfold.data.tables.read import read_table

    table = numbers(str(path), read_table(path).dropna(axis="columns", how="all"))
    if table.shape[1] != 2:
        raise InputError(f"{path} must have two columns, omega and the default model; it has {table.shape[1]}.")
    omega, model = table[np.argsort(table[:, 0])].T
    return lambda frequencies: np.interp(frequencies, omega, model)


def _frequencies(text: str) -> "Array":
    import numpy as np

    from backfold.continuation.survey import FREQUENCIES, MOST_FREQUENCIES

    low, _, rest = text.partition(":")
    high, _, count = rest.partition(":")
    try:
        with np.errstate(invalid="ignore"):
            # One past the limit is enough for the library to refuse.
            return np.linspace(float(low), float(high), min(int(count or FREQUENCIES), MOST_FREQUENCIES + 1))
    except ValueError as error:
        raise InputError(f"--omega must be LOW:HIGH or LOW:HIGH:COUNT, such as -8:8:201; got {text!r}.") from error
