"""The pages of Western Europe and of the world: their sizes, their speed, and their answers.

It builds both shared recipes, unless it is given their builds. It also draws the README's picture.

    python -m benchmarks.speed.page [EUROPE WORLD]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from benchmarks.processes import CHECKOUT, SHARED, run
from tests.browser import Reader, chromium
from tests.mirror import standing_in
from tests.page.agreement import ask_the_page, disagreements

SCREENS = {"laptop": (1440, 900, 1), "dense laptop": (1440, 900, 2), "phone": (390, 844, 3, True)}
VALUES = (0.7062, 0.7091, 0.7104, 0.7152, 0.7245)


def measure(page: Path) -> None:
    """Each screen gets a browser that has not seen the page. CPU time is of all its processes."""
    for name, screen in SCREENS.items():
        with chromium() as reader:
            opening = timed(reader, [partial(reader.open, page, *screen)] * 3)
            answers = timed(reader, [partial(reader.fill, value=it, error=2e-5) for it in VALUES])
        print(f"  {name}: opens in {opening}; answers in {answers}")


def timed(reader: Reader, acts: list[Callable[[], float]]) -> str:
    def used() -> float:
        browser = psutil.Process(reader.driver.service.process.pid).children(recursive=True)
        return sum(sum(it.cpu_times()[:4]) for it in browser)

    time.sleep(2)
    before, seconds = used(), [act() / 1000 for act in acts]
    cpu = (used() - before) / len(acts)
    return f"{statistics.median(seconds):.2f} s (at worst {max(seconds):.2f}, CPU {cpu:.2f})"


def draw_picture(reader: Reader, page: Path) -> None:
    reader.open(page, 1280, 800)
    reader.fill(value=0.7172, error="0.00002")
    reader.fill(lat=48.1, lon=-2.9)
    reader.driver.save_screenshot(CHECKOUT / "docs/pictures/page.png")


def main(folder: Path, builds: list[Path]) -> None:
    for name in () if builds else ("western-europe", "world"):
        run(folder, "build", SHARED / f"recipes/{name}.toml", "-o", name)
        builds.append(folder / name)
    europe, world = builds
    pages = {"europe": [europe, "--title", "Strontium in Western Europe"], "world": [world]}
    pages["full"] = [europe, "--cell-km", 1]
    for name, arguments in pages.items():
        cpu = run(folder, "page", *arguments, "-o", page := folder / f"{name}.html")
        print(f"  {page.stat().st_size / 1e6:.1f} MB, written in {cpu:.0f} CPU seconds")
        measure(page)
    with chromium() as reader:
        draw_picture(reader, folder / "europe.html")
        reader.open(folder / "full.html")
        answers = ask_the_page(reader, 100)
        print("Requests:", *reader.requests())
    print(f"Of 100 values, {answers['fits'].sum()} are compatible. Places that differ from local:")
    print(disagreements(answers, europe, folder / "local"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, standing_in(Path(scratch, "cache")) as mirror:
        mirror.serve_shared(SHARED)
        main(Path(scratch), [Path(it).resolve() for it in sys.argv[1:]])
