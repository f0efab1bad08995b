"""The runs and the forward model that all cells of a trial share, kept on disk so that they are made once."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch

from backfold.data.archive import read_archive, write_archive
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.methods.na import NA
from backfold.methods.task import Task
from backfold.model.fitting import Preparation, prepare
from backfold.model.model import Model, load
from backfold.notes import quiet
from backfold.spaces.dataset import Declared
from backfold.studies.bench.plan import Trial
from backfold.studies.bench.results import FORMAT, Seconds, timed

KIND = "benchmark's runs"


@dataclass(frozen=True)
class Shared:
    """`model` carries the scaling and the forward model; its method is merely one with nothing to train."""

    model: Model
    rows: Rows
    held_out: int
    seconds: Seconds

    @classmethod
    def make(cls, trial: Trial, device: str) -> Self:
        # Even seeds give runs and odd ones targets.
        x, y = trial.problem.sample(trial.rows, seed=2 * trial.seed)
        continuous = Declared(steps={"*": 0})  # runs may lie on a grid, but the benchmark's designs need not
        with quiet():
            preparation, seconds = timed(lambda: prepare(x, y, continuous, trial.effort, trial.seed, device))
            model = preparation.fit(NA(starts=1, steps=1))
        first, rest = preparation.task.held_out, preparation.task.training
        rows = first + rest
        return cls(model, rows, len(first), seconds)

    def preparation(self, effort: float, device: str) -> Preparation:
        """What `prepare` gave, but for inverses trained with this effort."""
        model, training, held_out = self.model, self.rows[self.held_out :], self.rows[: self.held_out]
        sampler, surrogate, validation = Sampler(training.x, model.x_space), model.surrogate, model.validation
        task = Task(
            training, held_out, model.x_space, model.y_space, sampler, surrogate, validation, model.noise, effort
        )
        return Preparation(task, model.seed, torch.device(device), self.rows.x[:0])

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / "forward.safetensors").exists() and (folder / "runs.safetensors").exists()

    def save(self, folder: Path) -> None:
        self.model.save(folder / "forward.safetensors")
        description = {"held_out": self.held_out, "seconds": asdict(self.seconds)}
        arrays = {"x": self.rows.x.numpy(), "y": self.rows.y.numpy()}
        write_archive(folder / "runs.safetensors", KIND, FORMAT, description, arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = load(folder / "forward.safetensors")
        with read_archive(folder / "runs.safetensors", KIND, FORMAT) as (description, arrays):
            rows = Rows(torch.tensor(arrays["x"]), torch.tensor(arrays["y"]))
            return cls(model, rows, description["held_out"], Seconds(**description["seconds"]))
