"""Writing files so that nothing is lost."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backfold.errors import InputError

type PathLike = str | os.PathLike[str]


def check_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is one of the inputs."""
    if path is None:
        return
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder; name a file to write.")
    if target.exists():
        if any(source and Path(source).exists() and target.samefile(source) for source in inputs):
            raise InputError(f"{target} is an input of this command; choose another output name.")
        if not os.access(target, os.W_OK):
            raise InputError(f"{target} is read-only; choose another output name.")
    with _scratch_beside(target) as scratch:
        scratch.touch()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` once it is whole and on disk."""
    target = Path(path).resolve()
    with _scratch_beside(target) as scratch:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    scratch = target.with_name(f".backfold-{secrets.token_hex(6)}{target.suffix}")
    try:
        yield scratch
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
