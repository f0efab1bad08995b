"""The command line: parse, call the library, print. Heavy imports wait until a command runs."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from backfold.errors import InputError

app = App(
    name="backfold",
    help="Inverse problems: which x gives this y, and what can be known about x?",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

_COMMANDS = {
    "demo": "demo:demo",
    "fit": "fit:fit",
    "solve": "solve:solve",
    "predict": "predict:predict",
    "sample": "sample:sample",
    "info": "info:info",
    "report": "report:report",
    "export": "export:export",
    "compare": "compare:compare",
    "simulate": "simulate:simulate",
    "improve": "improve:improve",
    "continue": "continuation:continue_",
    "bench": "bench:bench",
}
for _order, (_name, _function) in enumerate(_COMMANDS.items()):
    app.command(f"backfold.cli.{_function}", name=_name, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 2 for a user's mistake, 130 after Ctrl-C."""
    try:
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
