"""isoscape beside its peers, on simulated sources as fine as those of `western-europe-1km`.

    python -m benchmarks.speed.full_resolution [six-maps] [kernel] [--keep FOLDER]

These are six_maps.py beside plain_script.py, and forest.py. The sources take 0.7 GB; `--keep` is
that of `benchmarks.speed`.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.speed import forest, six_maps
from benchmarks.speed.timing import make_input


def kernel(recipe: Path) -> None:
    row = forest.compare(forest.real(recipe), 500)
    print({key: row[key] for key in ("libraries", "isoscape", "times faster")}, "us a cell")


PARTS = {"six-maps": six_maps.compare, "kernel": kernel}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        recipe = make_input((options.keep or Path(scratch)).resolve(), "fine")
        for part in options.parts:
            PARTS[part](recipe)
