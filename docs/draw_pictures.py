"""Draw the tutorials' pictures again, from the tutorials' own steps.

python docs/draw_pictures.py        # those of simulated data
python docs/draw_pictures.py MAP    # those of "Are my teeth local?", from the map that it builds

`python -m benchmarks.speed.page` draws the picture of the page. That of two isotopes is the figure
that `python -m benchmarks.maps.isotopes tutorial --keep FOLDER` leaves.
"""

import base64
import re
import sys
import tempfile
from pathlib import Path

import isoscape

DOCS = Path(__file__).parent


def copy_figure(folder: Path, name: str, position: int = 0) -> None:
    report = (folder / "report.html").read_text(encoding="utf-8")
    (DOCS / "pictures" / name).write_bytes(
        base64.b64decode(re.findall('base64,([^"]*)', report)[position])
    )


def save_table(tutorial: str, folder: Path) -> Path:
    text = (DOCS / "tutorials" / tutorial).read_text(encoding="utf-8")
    (path := folder / "teeth.csv").write_text(re.findall("```text\n(.*?)```", text, re.DOTALL)[0])
    return path


def real(folder: Path, build: str) -> None:
    teeth = save_table("are-my-teeth-local.md", folder)
    animals = {"species": ["pig", "vole"]}
    isoscape.local(teeth, folder / "verdicts", baseline_rows=animals)
    copy_figure(folder / "verdicts", "teeth-sites.png")
    isoscape.assign(build, teeth, folder / "origins", baseline_rows=animals, only="A5")
    copy_figure(folder / "origins", "teeth-map.png", 1)


def simulated(folder: Path) -> None:
    isoscape.demo(folder / "demo")
    copy_figure(folder / "demo", "demo-map.png")
    isoscape.assign(folder / "demo", save_table("trace-a-tooth.md", folder), folder / "origins")
    copy_figure(folder / "origins", "local-range.png")
    copy_figure(folder / "origins", "origins.png", 2)
    river = isoscape.river_demo(folder / "river")
    copy_figure(river.folder, "river.png")
    isoscape.assign(river, river.folder / "inputs/otoliths.csv", folder / "fish")
    copy_figure(folder / "fish", "fish.png")
    isoscape.unmix.demo(folder / "core")
    copy_figure(folder / "core", "core.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (real if sys.argv[1:] else simulated)(Path(scratch), *sys.argv[1:])
