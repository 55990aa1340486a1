"""The commands of "Are my teeth local?", as the page gives them, on a loopback mirror.

The mirror has the real samples and layers, but only Macrostrat's two coarsest zooms.

    python -m benchmarks.tutorials.teeth_tutorial [FOLDER]  # an empty folder to work in and keep
"""

import re
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import CHECKOUT, SHARED, run
from tests.mirror import standing_in


def main(folder: Path) -> None:
    page = (CHECKOUT / "docs/tutorials/are-my-teeth-local.md").read_text("utf-8")
    table, commands = (
        "".join(re.findall(f"```{it}\n(.*?)```", page, re.S)) for it in ("text", "sh")
    )
    (folder / "burials.csv").write_text(table)
    with standing_in(folder / "cache") as mirror:
        mirror.serve_shared(SHARED)
        seconds = [run(folder, *line.split()[1:]) for line in commands.splitlines()]
    print("CPU seconds:", ", ".join(f"{it:.0f}" for it in seconds))
    print(f"Downloaded: {mirror.sent / 1e6:.0f} MB")
    print(f"Figures: {len([*folder.glob('origins/figures/**/*.pdf')])}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(*sys.argv[1:] or [scratch]).resolve())
