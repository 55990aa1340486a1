"""What the command does to its own process."""

import os
import subprocess
import sys

START = "import sys\nfrom isoscape.cli.process import waste_no_time\nwaste_no_time()\n"
POSTPONED = """
from concurrent.futures import ThreadPoolExecutor
import numpy, yaml
from numpy import *
print("yaml.loader" in sys.modules, "numpy.f2py.rules" in sys.modules)
print(*ThreadPoolExecutor(4).map(lambda it: yaml.safe_load(it), "1234"))
numpy.testing.assert_equal(1, 1)
"""


def printed(script, **options):
    done = subprocess.run([sys.executable, "-c", START + script], capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().splitlines()


def test_postponed_modules_work_when_they_are_used():
    assert printed(POSTPONED) == ["False False", "1 2 3 4"]


def test_a_boto3_that_cannot_be_imported_stops_no_local_work(tmp_path):
    (tmp_path / "boto3.py").write_text("raise ImportError")
    keys = os.environ | {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}
    script = (
        f"sys.path.insert(0, {str(tmp_path)!r})\nimport rasterio\nwith rasterio.Env(): print(1)"
    )
    assert printed(script, env=keys) == ["1"]
