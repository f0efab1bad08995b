"""What the user asks for, before it is known what the outputs are called or how far they range."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.model.parts import Parts
from backfold.model.question import Question
from backfold.search.formulas import Comparison, Language
from backfold.search.narrowing import narrowed
from backfold.search.region import Region, relation_constraints
from backfold.spaces.space import Space

Formulas = str | Sequence[str] | None


@dataclass(frozen=True)
class Brief:
    """The arguments of `Model.solve` that runs can serve."""

    targets: Any = None
    maximize: Formulas = None
    minimize: Formulas = None
    weights: Any = None
    fixed: Any = None
    bounds: Any = None
    constraints: Formulas = None
    seed: int = 0

    @property
    def has_objective(self) -> bool:
        return bool(self.maximize or self.minimize)

    def has_goal(self, x_space: Space) -> bool:
        """Whether anything is asked of the outputs."""
        return self.targets is not None or self.has_objective or bool(self.on_outputs(x_space))

    def on_outputs(self, x_space: Space) -> list[str]:
        """The constraints that cannot be read without the outputs."""
        return [text for text, found in self._read(x_space).items() if not found]

    def question(self, model: Parts) -> Question:
        question = Question.of(model, **vars(self))
        goal = question.specification.goal(question.targets)
        if not goal.asked.any(1).all():
            raise InputError("A target has values only in outputs of weight 0; give one of them a weight.")
        return question

    def region(self, x_space: Space, anchors: Tensor) -> Region:
        """The designs that are allowed whatever the outputs turn out to be."""
        space, banned = narrowed(x_space, self.fixed, self.bounds)
        constraints = [each for found in self._read(x_space).values() for each in found]
        return Region(space, banned, [*constraints, *relation_constraints(space)], anchors)

    def _read(self, x_space: Space) -> dict[str, list[Comparison]]:
        """Each constraint's comparisons, if they are of parameters alone."""
        language = Language(x_space, Space.of((Parameter(""),), np.zeros(1), np.ones(1), np.zeros(1)))
        texts = [self.constraints] if isinstance(self.constraints, str) else self.constraints or ()
        found: dict[str, list[Comparison]] = {text: [] for text in texts}
        for text in texts:
            with suppress(InputError):
                found[text] = language.comparisons(text)
        return found
