"""Fitting every method on the same runs, and having one judge score their designs."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.learning.defaults import default_torch
from backfold.learning.hardware import pick_device
from backfold.learning.training import effort_factor
from backfold.methods import METHODS, as_method
from backfold.methods.method import Method
from backfold.model.fitting import Preparation, prepare
from backfold.model.simulator import Simulator
from backfold.notes import note, progress, quiet
from backfold.search.solver import DEFAULT_STEPS
from backfold.simulation import Workers, map_items
from backfold.spaces.dataset import Declared
from backfold.studies.compare.leaderboard import Leaderboard, ranked
from backfold.studies.compare.split import set_aside
from backfold.surrogates import kinds_named

MODES = {"one pass": 0, "refined": DEFAULT_STEPS}


@default_torch()
def compare(
    x: Any,
    y: Any,
    methods: str | Method | Sequence[str | Method] | None = None,
    *,
    simulator: Any = None,
    targets: int = 200,
    bounds: Any = None,
    steps: Any = None,
    log: Sequence[str] = (),
    categorical: Sequence[str] = (),
    noise: Any = None,
    relative_noise: Any = None,
    periodic: Any = None,
    keep_wild: bool = False,
    surrogate: str = "auto",
    effort: str | float = "normal",
    seed: int = 0,
    device: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
) -> Leaderboard:
    """Fit each method on these runs, and measure its error, time and size. Other arguments are those of `fit`.

    Parameters
    ----------
    methods
        Names or settings; all methods by default.
    simulator
        A problem, or its name or file, to score the designs. Without it a separate forward model does.
    targets
        The most runs to set aside as targets; a small table gives fewer.
    workers, scheduler
        Local processes, or a Dask scheduler's address, for the fits and the simulator.

    >>> compare(x, y, ["mmn", MMN(manifolds=12), "na"], effort="quick")
    """
    require_count("targets", targets, least=2)
    require_count("seed", seed, least=0)
    chosen, pool, factor = _methods(methods), Workers(workers, scheduler), effort_factor(effort)
    pick_device(device)
    kinds_named(surrogate)
    declared = Declared(bounds, steps, log, categorical, noise, relative_noise, periodic, keep_wild)
    split = set_aside(x, y, declared, targets, seed)
    if simulator is not None:
        # Run first, so that a simulator that does not suit the table fails before the long work.
        truth = Simulator.bind(simulator, split.x_space, split.y_space)
        own = truth.run(split.target_x, seed, pool)
        if np.isnan(own).all():
            raise InputError("The simulator failed on every run of the table that it was given; check its parameters.")

    seeds = [seed] if simulator is not None else [seed, seed + 1]
    with progress("Comparing", len(seeds) + len(chosen)) as advance:
        prepared, entries = {}, {}
        for index, preparation in map_items(
            partial(_prepare, split.x, split.y, declared, factor, device, surrogate), seeds, pool
        ):
            prepared[index] = preparation
            advance(1)
        for index, entry in map_items(partial(_enter, prepared[0], split.targets), chosen, pool):
            entries[index] = entry
            advance(1)
    rows = _entered([entries[index] for index in range(len(chosen))], chosen)
    designs = np.stack([row.pop("x") for row in rows])
    if simulator is None:
        own, achieved = (_predict(prepared[1], values) for values in (split.target_x, designs))
    else:
        achieved = truth.run(designs, seed + 1, pool)
    table = pd.concat([pd.DataFrame(rows), pd.DataFrame(map(split.score, achieved))], axis=1)
    return Leaderboard(ranked(table), split.targets, simulator is not None, split.score(own)["mse"])


def _methods(given: str | Method | Sequence[str | Method] | None) -> list[Method]:
    given = list(METHODS) if given is None else [given] if isinstance(given, str | Method) else given
    if not len(given):
        raise InputError("There is no method to compare; name at least one.")
    return list(dict.fromkeys(map(as_method, given)))


def _prepare(
    x: Any, y: Any, declared: Declared, effort: float, device: str | None, kind: str, seed: int
) -> Preparation:
    with quiet():
        return prepare(x, y, declared, effort, seed, device, kind)


def _predict(judge: Preparation, x: Array) -> Array:
    task = judge.task
    coordinates = torch.as_tensor(task.x_space.encode(x), dtype=torch.float32)
    return task.y_space.decode(task.surrogate(coordinates).cpu().numpy())


def _enter(preparation: Preparation, targets: pd.DataFrame, method: Method) -> list[dict[str, Any]] | InputError:
    """A method's designs and costs in each mode, or why it cannot take these runs."""
    with quiet():
        started = time.perf_counter()
        try:
            model = preparation.fit(method)
        except InputError as refusal:
            return refusal
        cost = {"fit_s": time.perf_counter() - started, "weights": sum(w.numel() for w in model.inverse.parameters())}
        model.solve(targets[:1])  # the first answer fills caches
        rows = []
        for mode, steps in MODES.items():
            started = time.perf_counter()
            x = model.solve(targets, refine=steps).x[:, 0]
            each = 1000 * (time.perf_counter() - started) / len(targets)
            rows.append({"mode": mode, "method": _label(method), "ms_per_target": each, **cost, "x": x})
    return rows


def _entered(entries: list[list[dict[str, Any]] | InputError], methods: list[Method]) -> list[dict[str, Any]]:
    """One method's refusal does not throw away the others' work."""
    rows = [row for entry in entries if isinstance(entry, list) for row in entry]
    for entry, method in zip(entries, methods, strict=True):
        if isinstance(entry, InputError):
            if not rows:
                raise entry
            note(f"Left out {_label(method)}: {entry}")
    return rows


def _label(method: Method) -> str:
    default = asdict(type(method)())
    changed = ", ".join(f"{key}={value}" for key, value in asdict(method).items() if value != default[key])
    return f"{method.name}({changed})" if changed else method.name
