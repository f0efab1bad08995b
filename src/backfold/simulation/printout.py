"""Finding a program's result in what it printed, without ever taking a line of its log for it."""

import re
from contextlib import suppress

from backfold.errors import InputError

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
_RULE = re.compile(r"[-=_#+~|.\s]{5,}")
_SIGNING_OFF = re.compile(
    r"\b(done|finished|complete|success|converged|normal|ok\b|(good)?bye|thank|end\b|exiting|stop\b|clos(ed|ing)"
    r"|clean|releas|wr[io]t|sav(ed|ing)|elapsed|took|cpu|wall|(total|run|execution) ?time|^time\b|memory)",
    re.IGNORECASE,
)
_ALARM = re.compile(
    r"\b(err|fail|fatal|abort|abnormal|diverg|warn|invalid|exce|limit|max|kill|fault|crash|early|prematur|partial"
    r"|ran out|out of|unable|cannot|(not?|non|never|without|nan|inf|false)\b)|n't|\*{4}",
    re.IGNORECASE,
)
# Numbers that are plainly no result: a duration, a size, a count, a time of day, a date, or part of a name.
_BOOKKEEPING = re.compile(
    r"\d[\d.e+-]*\s*(m?s|sec\w*|min\w*|h|hours?|[kmg]i?b|iter\w*|steps?)\b|\d+([:/-]\d+){2}[\d.]*"
    r"|\b[a-z_][\w.-]*\d|\b(elapsed|cpu|wall)\b[^\d,;]*[\d.e+-]+",
    re.IGNORECASE,
)
_COMPLAINT = re.compile(r"\b(error|fatal)\s*[:!]\s*(?!nan|inf)[a-z]|\b(not|failed to) converge", re.IGNORECASE)


def last_numbers(text: str, ignore: re.Pattern[str] | None = None) -> list[float]:
    """The last block of lines that hold only numbers.

    Only lines that sign off may follow it. Any other may be the result, or stand where the result would have.
    """
    lines = _lines(text, ignore)
    doubtful = []
    while lines and not _numbers(lines[-1]):
        if not _signs_off(line := lines.pop()):
            doubtful.append(line)
    if not lines:
        raise InputError(": ".join(["the program gave no line of numbers", *doubtful[:1]]))
    if doubtful:
        raise InputError(
            f"the program printed {doubtful[0][:100]!r} after its last line of numbers; "
            "if that line is harmless, name it with ignore in the description"
        )
    block = []
    while lines and (numbers := _numbers(lines.pop())) is not None:
        block.append(numbers)
    return [number for numbers in reversed(block) for number in numbers]


def check_complaints(log: str, ignore: re.Pattern[str] | None) -> None:
    """Fail a run whose log ends with an error, though its exit code is 0."""
    for line in _lines(log, ignore)[-1:]:
        if _COMPLAINT.search(line):
            raise InputError(f"the program's last words were {line[:100]!r}")


def _lines(text: str, ignore: re.Pattern[str] | None) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not (ignore and ignore.search(line))]


def _numbers(line: str) -> list[float] | None:
    with suppress(ValueError):
        return [float(word) for word in re.findall(r"[^\s,;\[\]()]+", _FORTRAN_EXPONENT.sub("e", line))]
    return None


def _signs_off(line: str) -> bool:
    if _RULE.fullmatch(line) or _numbers(line) == []:
        return True
    line = re.sub(r"\b(0|no|without) (errors?|warnings?)\b", "", line, flags=re.IGNORECASE)
    is_friendly = _SIGNING_OFF.search(line) and not _ALARM.search(line) and not line.endswith((":", "="))
    return bool(is_friendly) and not re.search(r"\d", _BOOKKEEPING.sub("", line))
