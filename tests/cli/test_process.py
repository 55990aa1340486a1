"""What the command does to its own process."""

import subprocess
import sys

import pytest

SCRIPT = """
import atexit, sys
from concurrent.futures import ThreadPoolExecutor
from isoscape.cli.process import own_process

with own_process():
    atexit.register(print, "tidied")
    import numpy, yaml
    from numpy import *
    print("yaml.loader" in sys.modules, "numpy.f2py.rules" in sys.modules)
    print(*ThreadPoolExecutor(4).map(lambda it: yaml.safe_load(it), "1234"))
    numpy.testing.assert_equal(1, 1)
    sys.exit({})
"""


@pytest.mark.parametrize("status", [0, 3])
def test_postponed_modules_work_and_the_end_loses_nothing(status):
    done = subprocess.run([sys.executable, "-c", SCRIPT.format(status)], capture_output=True)
    assert done.stdout.decode().splitlines() == ["False False", "1 2 3 4", "tidied"]
    assert (done.returncode, done.stderr) == (status, b"")
