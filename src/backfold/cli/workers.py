"""The options of every command that can spread its work; `Workers(workers, scheduler)` checks them."""

from typing import Annotated, TypeAlias

from cyclopts import Parameter

WorkersOption: TypeAlias = Annotated[int, Parameter(help="Worker processes on this machine.")]
SchedulerOption: TypeAlias = Annotated[
    str | None, Parameter(help="The address of a Dask scheduler, to use its workers instead.")
]
