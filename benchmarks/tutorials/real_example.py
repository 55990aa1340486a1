"""The README's real example, from a wheel outside the checkout, with an empty cache.

A loopback server stands in for the sources. It answers the first request for one file with 429,
and breaks off the download of another. A second run must ask for nothing.

    python -m benchmarks.tutorials.real_example
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import CHECKOUT, SHARED
from benchmarks.tutorials.newcomer import scores
from tests.mirror import standing_in

FAULTS = {"gsde/PhCaCL.tif": [(429, {"Retry-After": "2"})], "etopo/etopo5.cdf": ["truncated"]}


def install(folder: Path) -> dict[str, str]:
    """Put a wheel of the last commit in a folder. The dependencies are this environment's."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    source = f"git+{CHECKOUT.as_uri()}"
    subprocess.run([*pip, "wheel", "--no-deps", source], cwd=folder, check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", folder / "site", wheel], check=True)
    return {"PYTHONPATH": str(folder / "site")}


def main(folder: Path) -> None:
    installed = install(folder)
    with standing_in(folder / "cache") as mirror:
        mirror.serve_shared(SHARED)
        mirror.faults = {key: list(faults) for key, faults in FAULTS.items()}
        for command in (["build", "western-europe", "-o", "out"], ["fetch", "western-europe"]):
            mirror.asked.clear()
            run = [sys.executable, "-m", "isoscape", *command]
            subprocess.run(run, cwd=folder, env=os.environ | installed, check=True)
            print(f"{command[0]}: {len(mirror.asked)} requests, {mirror.sent / 1e6:.0f} MB in all")
        if mirror.asked or any(mirror.faults.values()):
            sys.exit("A fault was never met, or the second run asked again.")
    print(scores(folder / "out"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
