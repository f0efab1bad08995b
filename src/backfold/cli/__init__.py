"""The command line: parse, call the library, print. Heavy imports wait until a command runs."""

import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from backfold.cli.bench import bench
from backfold.cli.compare import compare
from backfold.cli.continuation import continue_
from backfold.cli.demo import demo
from backfold.cli.export import export
from backfold.cli.fit import fit
from backfold.cli.improve import improve
from backfold.cli.info import info
from backfold.cli.predict import predict
from backfold.cli.report import report
from backfold.cli.sample import sample
from backfold.cli.simulate import simulate
from backfold.cli.solve import solve
from backfold.errors import InputError
from backfold.notes import plain_warnings

app = App(
    name="backfold",
    help="Inverse problems: which x gives this y, and what can be known about x?",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

_COMMANDS: tuple[Callable[..., None], ...] = (
    demo,
    fit,
    solve,
    predict,
    sample,
    info,
    report,
    export,
    compare,
    simulate,
    improve,
    continue_,
    bench,
)
for _order, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 2 for a user's mistake, 130 after Ctrl-C."""
    try:
        with plain_warnings():
            app(arguments, exit_on_error=False, print_error=False)
    except BrokenPipeError:
        # The reader has left, as `| head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, CycloptsError, OSError) as error:
        print("backfold:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("backfold: interrupted.", file=sys.stderr)
        return 130
    return 0
