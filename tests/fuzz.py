"""Damaged formulas, journals and model files must end in a result or an InputError, within a cap on memory and time.

    python tests/fuzz.py --cases 20000 [--first 0] [formula journal model]

Each case follows from its number alone, so `--first N --cases 1` repeats one. It needs Linux.
"""

import argparse
import json
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from safetensors import safe_open
from safetensors.numpy import save

import backfold as bf
from backfold.notes import BackfoldWarning, quiet

TESTS = Path(__file__).parent
SPARE_BYTES, CPU_SECONDS = 2 << 30, 20
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    7,
    0.5,
    10**6,
    10**9,
    2**63,
    10**400,
    1e308,
    1e-320,
    np.nan,
    -np.inf,
    "",
    "a",
    [],
    {},
]
ATOMS = ["x1", "x2", "X3", "`x4`", "y1", "y[:]", "y[1:2]", "pi", "0", "1", ".5", "1e299", "1e-320", "9" * 320]
FORMS = [
    "({}+{})",
    "{}-{}",
    "{}*{}",
    "{}/{}",
    "{}^{}",
    "-{}",
    "sqrt({})",
    "log({})",
    "exp({})",
    "max({},{})",
    "mean({})",
]
SCRAPS = [*"()[]{}<>=!,.:;'\"`\\@#%~\n\0≤²é\ud800", "**", "1j", "1_0", "0x1f", "not ", " if ", "lambda:", "__import__"]


class TooSlow(BaseException):
    """No `except Exception` may take this for damage."""


def scramble(data, rng):
    """Bytes with a few flipped, cut out, repeated or cut off."""
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(min(len(data), rng.choice([8, 3000, len(data)])) or 1)
        head, piece, tail = data[:at], data[at : at + (size := rng.choice([1, 1, 4, 50]))], data[at + size :]
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in piece)
        middle = rng.choice([flipped, flipped, rng.randbytes(size), b"", piece * rng.choice([2, 5000]), b"[" * 5000])
        data = head + middle + (tail if rng.random() < 0.95 else b"")
    return data


def distort(value, rng):
    """JSON with one entry, at any depth, left out, repeated or replaced."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice([*ODD_VALUES, [value], [value, value]])
    value, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = distort(value[key], rng)
    return value


@cache
def arm():
    return bf.fit(*bf.problems.get("arm").sample(60), "na", effort=0.01)


def formula(rng, folder):
    def term(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(ATOMS[:4] if rng.random() < 0.6 else ATOMS)
        return rng.choice(FORMS).format(term(depth - 1), term(depth - 1))

    text = term(3) + rng.choice(["<=", ">=", "<", "=", "≥"]) + term(2)
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice([*SCRAPS, "-", "x1+", "x1^"]) * rng.choice([1, 1, 1, 150, 480]) + text[at:]
    use = rng.choice([{"constraints": [text]}, {"constraints": [text]}, {"maximize": text.split("<")[0].split(">")[0]}])
    designs = arm().solve([1.2, 0.3], **use, refine=2)
    designs.requirements()
    assert np.isfinite(designs.x).all()


def journal(rng, folder):
    version = rng.choice([1, 2])
    lines = (TESTS / "simulation" / f"version-{version}.journal").read_bytes().splitlines(keepends=True)
    if is_scrambled := rng.random() < 0.4:
        lines = [scramble(b"".join(lines), rng)]
    else:  # with a checksum that fits, so that the damage gets past it
        row = rng.randrange(len(lines))
        record = {key: value for key, value in json.loads(lines[row]).items() if key != "crc"}
        text = json.dumps(distort(record, rng), separators=(",", ":")).encode()[:-1]
        lines[row] = text + (b',"crc":"%08x"' % zlib.crc32(text) if version > 1 else b"") + b"}\n"
    (folder / "runs.csv.journal").write_bytes(b"".join(lines))
    table = bf.simulate(
        lambda a, metal: (2 * a, 1 + (metal == "Au")),
        4,
        folder / "runs.csv",
        parameters={"a": (0, 10), "metal": ["Ag", "Au"]},
        outputs=["p", "q"],
        seed=7,
        workers=0,
    ).dropna()
    assert version == 1 or not is_scrambled or (table.p == 2 * table.a).all()


def model(rng, folder):
    stored, path = rng.choice(sorted(TESTS.glob("model/format-*/*.safetensors"))), folder / "m.safetensors"
    recorded = json.loads(stored.with_name("outputs.json").read_text())[stored.stem]
    if rng.random() < 0.3:  # as fit writes it today
        arm().save(stored := folder / "arm.safetensors")
        recorded = {"x": [[0, 0.1, 0.2, 0.3]], "y": [[1.2, 0.3]]}
    if rng.random() < 0.3:
        path.write_bytes(scramble(stored.read_bytes(), rng))
    else:  # with the checksum of the first formats, which leaves the description open
        with safe_open(stored, "numpy") as file:
            description, arrays = json.loads(file.metadata()["backfold"]), dict(sorted(file.get_tensors().items()))
        if rng.random() < 0.3:
            name = rng.choice(list(arrays))
            array = np.atleast_1d(arrays.pop(name))
            others = [array[:0], array[:1], array.T.copy(), array[None], array.astype(bool), array * np.nan, array * 0]
            arrays[name if rng.random() < 0.9 else "other"] = rng.choice(others)
        else:
            description = distort(description, rng)
        if isinstance(description, dict):
            description["checksum"] = zlib.crc32(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
        path.write_bytes(save(arrays, {"backfold": json.dumps(description)}))
    opened = bf.load(path)
    repr(opened)
    opened.predict(recorded["x"][:1])
    opened.solve(recorded["y"][:1], refine=1)


def run(target, numbers):
    """Count how the cases end, and print the first of each kind of failure."""
    endings = Counter()
    for number in numbers:
        with tempfile.TemporaryDirectory() as folder:
            try:
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
                target(random.Random(number), Path(folder))
                ending = "result"
            except bf.InputError:
                ending = "InputError"
            except (Exception, TooSlow) as error:
                frames = traceback.extract_tb(error.__traceback__)
                place = [frames[0], *(frame for frame in frames if "/backfold/" in frame.filename)][-1]
                ending = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
                if ending not in endings:
                    print(f"{target.__name__} {number}: {ending}: {str(error)[:200]!a}", flush=True)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        endings[ending] += 1
    print(f"{target.__name__}: {dict(endings)}", flush=True)
    return endings.keys() <= {"result", "InputError"}


def main(description, warm_up, *functions):
    targets = {target.__name__: target for target in functions}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", default=list(targets))
    parser.add_argument("--cases", type=int, default=100, help="for each target")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    options = parser.parse_args()

    def too_slow(*_):
        raise TooSlow

    signal.signal(signal.SIGPROF, too_slow)
    with quiet(), warnings.catch_warnings(action="ignore", category=BackfoldWarning):
        warm_up()  # so that the libraries are loaded, and the cap is on the cases alone
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES,) * 2)
        numbers = range(options.first, options.first + options.cases)
        passed = [run(targets[name], numbers) for name in options.targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(__doc__, arm, formula, journal, model))
