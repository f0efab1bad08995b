import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_tables_end_in_a_result_or_an_input_error():
    command = [sys.executable, Path(__file__).with_name("fuzz_tables.py"), "--cases", "120"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
