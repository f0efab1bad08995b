import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_input_ends_in_a_result_or_an_input_error():
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), "--cases", "100"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("'result'") == done.stdout.count("'InputError'") == 3
