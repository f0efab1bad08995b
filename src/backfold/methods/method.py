"""What a method is: settings that build and train an inverse model."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

from torch import Tensor, nn

from backfold.methods.task import Task
from backfold.search.query import Query
from backfold.spaces.space import Space


class Inverse(nn.Module, ABC):
    """The part of a model that goes from y to x, in coordinates."""

    may_differentiate: ClassVar[bool] = True  # in `propose`; if not, solving runs in the faster inference mode

    def learn(self, task: Task) -> None:
        """Train the weights, if there are any. Random numbers come from torch's generator, which is seeded."""

    @abstractmethod
    def propose(self, query: Query, count: int) -> Tensor:
        """Candidates (candidates, targets, x width), `count` of them if the method can choose.

        They need not be allowed or sorted. A target's candidates do not depend on the other targets.
        """


@dataclass(frozen=True)
class Method(ABC):
    """A method's settings. They are plain numbers, words and flags, because the model file stores them as JSON."""

    name: ClassVar[str]

    def __str__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in asdict(self).items() if value is not None)
        return f"{self.name} ({settings})" if settings else self.name

    def sized(self, task: Task) -> Self:
        """These settings, with those left at None chosen to suit the data."""
        return self

    @abstractmethod
    def build(self, x_space: Space, y_space: Space) -> Inverse:
        """An untrained inverse for sized settings. Loading builds it on torch's meta device, without values."""
