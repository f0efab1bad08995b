"""The tandem network (Liu et al., 2018)."""

from dataclasses import dataclass
from typing import ClassVar

from backfold.methods.mmn import MMN


@dataclass(frozen=True)
class Tandem(MMN):
    """One backward network, trained through the forward model on the runs themselves."""

    name: ClassVar[str] = "tandem"
    manifolds: int = 1
    generated: int | None = 0
