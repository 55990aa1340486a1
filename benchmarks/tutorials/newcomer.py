"""From a spreadsheet to a 1 km map with no edit, with a loopback server in the sources' place.

Runs `init`, `check` and `build` on western_europe.csv, then `build` again, which must download
nothing. The baseline is the shared recipe, with local files and three more layers. Give a named
recipe, such as western-europe, to build that instead of a new one.

    python -m benchmarks.tutorials.newcomer [RECIPE] [--keep FOLDER]
"""

import argparse
import json
import tempfile
from pathlib import Path

import isoscape
from benchmarks.processes import SHARED, run
from tests.mirror import standing_in


def scores(build: Path) -> str:
    metrics = json.loads((build / "metrics.json").read_text())
    mapped = metrics["map"]
    return (
        f"{metrics['sites']:,} sites, random RMSE {metrics['random']['rmse']:.5f}, spatial RMSE "
        f"{metrics['spatial']['rmse']:.5f}, {mapped['cells'] / mapped['mask_cells']:.1%} mapped"
    )


def main(folder: Path, named: str | None) -> None:
    recipe = named or folder / "recipe.toml"
    with standing_in(folder / "cache") as mirror:
        mirror.serve_shared(SHARED)
        if not named:
            run(folder, "init", SHARED / "data/samples/western_europe.csv")
        run(folder, "check", recipe)
        expected_bytes = isoscape.check(recipe).download_bytes
        first = run(folder, "build", recipe, "-o", "first")
        requests = len(mirror.asked)
        second = run(folder, "build", recipe, "-o", "second")
        expected_seconds = isoscape.check(recipe).cpu_seconds
    run(folder, "build", SHARED / "recipes/western-europe.toml", "-o", "baseline")
    print(f"\nCatalogue:  {scores(folder / 'second')}\nBaseline:   {scores(folder / 'baseline')}")
    print(f"Download:   {mirror.sent / 1e6:.0f} MB; check said {expected_bytes / 1e6:.0f} MB")
    print(f"Requests:   {requests} in the first run, {len(mirror.asked) - requests} in the second")
    print(f"CPU time:   {first:.0f} s, then {second:.0f} s; check said {expected_seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipe", nargs="?")
    parser.add_argument("--keep", type=Path, help="an empty folder to work in and keep")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main((options.keep or Path(scratch)).resolve(), options.recipe)
