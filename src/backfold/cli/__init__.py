"""The command line: parse, call the library, print. Heavy imports wait until a command runs."""

import re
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
from backfold.cli.optimize import optimize
from backfold.cli.predict import predict
from backfold.cli.report import report
from backfold.cli.sample import sample
from backfold.cli.simulate import simulate
from backfold.cli.solve import solve
from backfold.cli.suggest import suggest
from backfold.errors import InputError
from backfold.notes import outliving_readers, plain_warnings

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
    suggest,
    optimize,
    improve,
    continue_,
    bench,
)
for _order, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_order)


def _attached(words: Sequence[str]) -> list[str]:
    """The words, with a value such as '-0.1 <= x' joined to its option: alone, it would be read as an option."""
    if not words or words[0].startswith("-") or words[0] not in app:
        return list(words)
    options = app[words[0]].assemble_argument_collection()
    is_flag = {name: option.is_flag() for option in options if not option.children for name in option.names}
    joined = [words[0]]
    for word in words[1:]:
        if re.match("-[^-]", word) and word not in (*is_flag, *app.help_flags) and is_flag.get(joined[-1]) is False:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


@outliving_readers()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 2 for a user's mistake, 130 after Ctrl-C."""
    try:
        with plain_warnings():
            app(_attached(sys.argv[1:] if arguments is None else arguments), exit_on_error=False, print_error=False)
    except (InputError, CycloptsError, OSError) as error:
        print("backfold:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("backfold: interrupted.", file=sys.stderr)
        return 130
    return 0
