import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def run_isoscape():
    """Run the command in a process of its own, as a user would."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "isoscape", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run
