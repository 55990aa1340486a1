"""Draw the tutorials' pictures again, from the tutorials' own steps.

python docs/draw_pictures.py
"""

import base64
import re
import tempfile
from pathlib import Path

import isoscape

DOCS = Path(__file__).parent


def copy_first_figure(folder: Path, name: str) -> None:
    report = (folder / "report.html").read_text(encoding="utf-8")
    (DOCS / "pictures" / name).write_bytes(
        base64.b64decode(re.findall('base64,([^"]*)', report)[0])
    )


def main(folder: Path) -> None:
    tutorial = (DOCS / "tutorials/trace-a-tooth.md").read_text(encoding="utf-8")
    (folder / "teeth.csv").write_text(re.findall("```text\n(.*?)```", tutorial, re.DOTALL)[0])
    isoscape.demo(folder / "demo")
    copy_first_figure(folder / "demo", "demo-map.png")
    isoscape.assign(folder / "demo", folder / "teeth.csv", folder / "origins")
    copy_first_figure(folder / "origins", "origins.png")
    isoscape.unmix.demo(folder / "core")
    copy_first_figure(folder / "core", "core.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
