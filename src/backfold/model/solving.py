"""Answering any number of targets in bounded memory, here or on workers, and checking them on a simulator."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.learning.defaults import default_torch
from backfold.model.designs import Designs
from backfold.model.judging import simulated_coordinates
from backfold.model.question import Question
from backfold.model.simulator import Simulator
from backfold.notes import progress
from backfold.search.assessment import Assessment
from backfold.search.query import Query
from backfold.search.solver import Found, Solver
from backfold.search.specification import Specification, joined
from backfold.simulation import Workers, map_items


@dataclass(frozen=True)
class Request:
    """A question, and how to search for its answer."""

    question: Question
    solver: Solver

    def answer(self, workers: Workers) -> Designs:
        """Solve block by block."""
        blocks = list(self.question.blocks(self.solver.proposals))
        if len(blocks) == 1:
            x, y, error, yields = self._block(blocks[0])
        else:
            x, y, error, yields = self._gathered(blocks, workers)
        return Designs(x, y, error, self.question, yields=None if np.isnan(yields).all() else yields)

    def _gathered(self, blocks: list[Array], workers: Workers) -> list[Array]:
        """Into arrays that are made once: small results that stay would splinter the memory that each block frees."""
        wholes, count = list[Array](), len(self.question.targets)
        with progress("Solving", len(blocks)) as advance:
            for index, parts in map_items(self._block, blocks, workers):
                wholes = wholes or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
                for whole, part in zip(wholes, parts, strict=True):
                    whole[blocks[index]] = part
                advance(1)
        return wholes

    def _block(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        question, model = self.question, self.question.model
        with default_torch(), torch.inference_mode(not model.inverse.may_differentiate), torch.no_grad():
            targets = question.targets if len(rows) == len(question.targets) else question.targets[rows]
            query = Query(question.specification.goal(targets), question.setting(rows[0]))
            if not (query.goal.is_exact or query.goal.asked.any(1).all()):
                raise InputError("A target has values only in outputs of weight 0; give one of them a weight.")
            x, found = self._under_conditions(query, rows) if question.conditions else self._alone(query)
            error = in_users_units(question.specification, found.assessment, found.y)
            y = model.y_space.decode(found.y[..., : model.y_space.width].transpose(0, 1).numpy())
            yields = np.full_like(error, np.nan)
            if found.yields is not None:
                yields = np.where(query.goal.ranged.any(1), found.yields, yields)
            # Ranks are free of units. Where columns differ in unit, a lower rank never claims a smaller error.
            return x, y, (error if query.goal.aims else np.maximum.accumulate(error, axis=0)).T, yields.T

    def _alone(self, query: Query) -> tuple[Array, Found]:
        found = self.solver.solve(query)
        return query.setting.region.values(found.x.transpose(0, 1)), found

    def _under_conditions(self, query: Query, rows: Array) -> tuple[Array, Found]:
        """Each row gets the one design, at its own conditions. A part passes if it passes under all of them."""
        question = self.question
        values, together = self._alone(Query(joined(query.goal), question.under_conditions(rows)))
        values = values.repeat(len(rows), 0)
        for index, name in enumerate(question.model.x_names):
            for place, row in enumerate(rows if name in question.conditions else ()):
                region = question.setting(row).region
                values[place, :, index] = region.values(region.settle(together.x[0]))[0, index]
        x = torch.from_numpy(question.model.x_space.encode(values)).float().transpose(0, 1)
        yields = None if together.yields is None else together.yields.expand(-1, len(rows))
        return values, self.solver.assess(x, query)._replace(yields=yields)

    def verify(self, designs: Designs, simulator: Simulator, workers: Workers) -> Designs:
        """Run the designs on the true simulator, and rank them by what it gives. A failed run comes last."""
        question, specification = self.question, self.question.specification
        y = simulator.run(designs.x, question.seed, workers)
        if np.isnan(y).all():
            raise InputError("The simulator failed on every design; mend it, or solve without it.")
        goal, coordinates = (
            specification.goal(question.targets, torch.float64),
            simulated_coordinates(question, designs.x, y),
        )
        truth = Assessment.certain(goal, coordinates)
        error = np.nan_to_num(in_users_units(specification, truth, coordinates).T, nan=np.inf, posinf=np.inf)
        score = np.where(np.isinf(error), np.inf, truth.score.numpy().T)
        for rows in question.groups if question.conditions else ():
            score[rows] = score[rows].max(0)
        if len(specification.objectives) > 1:  # a front has no best design
            score = np.isinf(score)
        order = np.arange(len(designs))[:, None], score.argsort(axis=1, kind="stable")
        return replace(designs, x=designs.x[order], y=y[order], error=error[order], simulated=True)


def in_users_units(specification: Specification, assessment: Assessment, y: Tensor) -> Array:
    """The mean squared error to expect (proposals, targets)."""
    goal, space = assessment.goal, specification.y_space
    miss_slope = slope = specification.slope(y)
    if space.knee.any():
        ends = torch.broadcast_tensors(y, goal.nearest(y))
        rise, run = np.subtract(*map(specification.unscaled, ends)), torch.sub(*ends).numpy()
        miss_slope = np.divide(rise, run, out=slope.copy(), where=abs(run) > 1e-3)
    weights = goal.weights
    if space.planar:  # the two coordinates of a complex or periodic output make up one miss
        weights = weights / (1 - weights[:, : space.width][:, space.paired].sum(1, keepdim=True) / 2)
    variance = assessment.variance + assessment.extrapolation[..., None]
    weighted_miss, weighted_variance = ((squares * weights).numpy() for squares in (assessment.miss, variance))
    return np.vecdot(weighted_miss, miss_slope**2) + np.vecdot(weighted_variance, slope**2)
