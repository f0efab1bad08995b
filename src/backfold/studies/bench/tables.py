"""A study's results as Markdown, with the published figures beside them."""

from collections.abc import Callable, Iterable
from statistics import fmean

from backfold.studies.bench.plan import PRESETS
from backfold.studies.bench.published import ERRORS, SECONDS
from backfold.studies.bench.results import Result, Results, Score

_Entry = Callable[[str], str]  # from a problem's name to the text in its column


def markdown(results: Results) -> str:
    """Tables 2, 3 and 4 of the paper, the cost of training, and the numbers behind Figures 4 and 5."""
    tables = [
        *(_errors(results, proposals) for proposals in ERRORS),
        _solving_times(results),
        _training_times(results),
        _sweep(results, "manifolds", "MMN by the number of manifolds", lambda count: f"K = {count:g}"),
        _sweep(results, "generated", "One manifold by the points it learns from", _points),
    ]
    return "\n".join(filter(None, [_setup(results), *tables]))


def _setup(results: Results) -> str:
    def row(text: Callable[[list[Result]], str]) -> _Entry:
        return lambda problem: text([cell for cell in _one_per_seed(results) if cell.problem == problem])

    rows = {
        "Runs": row(lambda cells: f"{cells[0].rows:,}"),
        "Targets": row(lambda cells: f"{cells[0].targets:,}"),
        "Effort": row(lambda cells: f"{cells[0].effort:g}"),
        "Seeds averaged": row(lambda cells: str(len(cells))),
        "Forward model's held-out MSE": row(lambda cells: _number(fmean(cell.forward_mse for cell in cells))),
        "Its training, CPU s / wall s": row(
            lambda cells: _seconds((cell.forward_training.cpu, cell.forward_training.wall) for cell in cells)
        ),
    }
    return _table(results, "Data and shared forward model", rows)


def _errors(results: Results, proposals: int) -> str:
    def row(method: str, refined: bool) -> _Entry:
        def entry(problem: str) -> str:
            error = _number(results.errors(problem, method, refined)[proposals])
            return error + _published(ERRORS[proposals], problem, method, refined, _number)

        return entry

    title = f"Re-simulation MSE at T = {proposals} (published in brackets)"
    return _table(results, title, {label: row(*entry) for label, entry in results.entries().items()})


def _solving_times(results: Results) -> str:
    def per_thousand(cell: Result, score: Score) -> tuple[float, float]:
        return 1000 * score.seconds.cpu / cell.targets, 1000 * score.seconds.wall / cell.targets

    def row(method: str, refined: bool) -> _Entry:
        def entry(problem: str) -> str:
            times = _seconds(
                per_thousand(cell, score)
                for cell in results.select(problem, method)
                for score in cell.scores
                if (score.proposals, score.refined) == (1, refined)
            )
            return times + _published(SECONDS, problem, method, refined, "{:g}".format)

        return entry

    title = "Solving 1,000 targets, CPU s / wall s (published, on a GPU, in brackets)"
    return _table(results, title, {label: row(*entry) for label, entry in results.entries().items()})


def _training_times(results: Results) -> str:
    def row(method: str) -> _Entry:
        return lambda problem: _seconds((c.training.cpu, c.training.wall) for c in results.select(problem, method))

    rows = {label: row(method) for label, (method, refined) in results.entries().items() if not refined}
    return _table(results, "Training and calibrating the inverse, CPU s / wall s", rows)


def _sweep(results: Results, sweep: str, title: str, label: Callable[[float], str]) -> str:
    cells = [cell for cell in results.cells if cell.sweep == sweep]
    if not cells:
        return ""

    def row(value: float) -> _Entry:
        return lambda problem: _number(results.sweep(problem, sweep)[value])

    rows = {label(value): row(value) for value in results.sweep(cells[0].problem, sweep)}
    return _table(results, f"{title}: MSE at T = 1, effort {cells[0].effort:g}", rows)


def _points(times: float) -> str:
    return f"Generated, {times:g} x the runs" if times else "The runs"


def _one_per_seed(results: Results) -> list[Result]:
    return list({(cell.problem, cell.seed): cell for cell in results.cells if not cell.sweep}.values())


def _published(
    table: dict[tuple[str, str], float], problem: str, method: str, refined: bool, text: Callable[[float], str]
) -> str:
    value = table.get((problem, PRESETS[method].name if method in PRESETS else method))
    return "" if refined or value is None else f" ({text(value)})"


def _table(results: Results, title: str, rows: dict[str, _Entry]) -> str:
    lines = [["", *results.problems], ["---"] * (len(results.problems) + 1)]
    lines += [[label, *map(entry, results.problems)] for label, entry in rows.items()]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _number(value: float) -> str:
    return f"{value:.2e}".replace("e-0", "e-").replace("e+0", "e")


def _seconds(pairs: Iterable[tuple[float, float]]) -> str:
    means = (fmean(times) for times in zip(*pairs, strict=True))
    return " / ".join(f"{mean:.0f}" if mean >= 10 else f"{mean:.2g}" for mean in means)
