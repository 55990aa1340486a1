"""Time every command and its Python function, on a tiny, a usual and a tenfold input.

    python -m benchmarks.speed                               # `commands`, beside the last release
    python -m benchmarks.speed targets                       # beside 5840bdd
    python -m benchmarks.speed assign river --sizes tiny usual --alone --keep FOLDER

Every run is a fresh process. A command is timed whole, and a Python function from its call, after
its import. A run that compiled or downloaded anything only warmed the caches, and is done again. A
fit with fewer effective draws than the release's is `faster` only by its time for each draw. A
loopback server stands in for the catalogue's sources. Not for Windows.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import CHECKOUT, SHARED
from benchmarks.speed.jobs import COMMANDS, JOBS, OTHERS, SIZES, TARGETS
from benchmarks.speed.timing import Cost, RunError, Version, unpack
from tests.mirror import standing_in

LAST_RELEASE, RELEASE_OF_TARGETS = "32eddef", "5840bdd"
LONG_SECONDS = 60
"""A longer run is not repeated."""
GROUPS = {"commands": COMMANDS, "others": OTHERS}
HEADINGS = "job, size, way, CPU s, clock s, GiB, MB out, growth, old CPU, faster, sooner, smaller"
LINE = "{:19}{:8}{:8}" + "{:>8}" * 9 + "  {}"


def choose_rows(options: argparse.Namespace) -> dict[tuple[str, str, str], bool]:
    """Each job, size and way to time, and whether to time the release too."""
    rows = {}
    for chosen in options.jobs:
        if chosen == "targets":
            for name, size in (it for it in TARGETS if it[1] in options.sizes):
                rows[name, size, "command" if JOBS[name].command else "python"] = True
            continue
        for name in GROUPS.get(chosen, [chosen]):
            job = JOBS[name]
            ways = [way for way in ("command", "python") if getattr(job, way)]
            for way in ways if options.python else ways[:1]:
                for size in (it for it in options.sizes if getattr(job, it) is not None):
                    rows.setdefault((name, size, way), not options.alone)
    return rows


def ratios(new: Cost, old: Cost | None, usual: Cost | None) -> dict[str, float]:
    pairs = {"growth": (new.cpu, usual.cpu)} if usual else {}
    if old:
        pairs["faster"], pairs["sooner"] = (old.cpu, new.cpu), (old.clock, new.clock)
        pairs["smaller"] = old.written, new.written
        if new.draws and old.draws and new.draws < old.draws:
            pairs["faster"] = old.cpu / old.draws, new.cpu / new.draws
    return {name: above / below for name, (above, below) in pairs.items() if below}


def verdicts(goals: dict[str, float], found: dict[str, float]) -> dict[str, bool]:
    return {
        f"target {name} {goal}": found[name] <= goal if name == "growth" else found[name] >= goal
        for name, goal in goals.items()
        if name in found
    }


def describe(row: tuple, new: Cost, old: Cost | None, usual: Cost | None, goals: dict) -> str:
    found = ratios(new, old, usual)
    numbers = [new.cpu, new.clock, new.memory / 2**30, new.written / 1e6, found.get("growth")]
    numbers += [old and old.cpu, *map(found.get, ("faster", "sooner", "smaller"))]
    remarks = [
        f"{goal}: {'holds' if it else 'MISSED'}" for goal, it in verdicts(goals, found).items()
    ]
    if new.draws:
        before = f", {old.draws:.0f} before" if old and old.draws else ""
        remarks.append(f"least ESS {new.draws:.0f}{before}")
    cells = ("-" if it is None else f"{it:.2f}" for it in numbers)
    return LINE.format(*row, *cells, "; ".join(remarks)).rstrip()


def attempt(version: Version, row: tuple, may_lack: bool) -> Cost | None:
    """One failure does not end a long run."""
    try:
        return version.time(*row)
    except RunError as error:
        if not (may_lack and error.lacking):
            print(*row, f"FAILED in {version.home}: {error}", flush=True)
        return None


def by_turns(
    ours: Version, release: Version | None, row: tuple, repeats: int
) -> tuple[Cost | None, Cost | None]:
    """Each version's least cost. They take turns, since a shared machine's speed drifts."""
    new, old = [], []
    while len(new) < repeats and not (new and new[0].clock > LONG_SECONDS):
        if not (cost := attempt(ours, row, may_lack=False)):
            return None, None
        new.append(cost)
        if release and (cost := attempt(release, row, may_lack=True)):
            old.append(cost)
        else:
            release = None
    return min(new), min(old, default=None)


def time_rows(options: argparse.Namespace, folder: Path) -> bool:
    """Print each row when it is measured, and tell whether all ran and met their targets."""
    rows, costs, missed = choose_rows(options), {}, False
    ours = Version(CHECKOUT, folder, "checkout")
    if any(rows.values()):
        home = unpack(options.release, folder)
        release = Version(home, folder, f"release-{home.name}")
        print(f"Beside {options.release}. A dash stands for what it lacks, or was not asked for.")
    print(LINE.format(*HEADINGS.split(", "), "").rstrip(), flush=True)
    for row, compared in rows.items():
        name, size, way = row
        new, old = by_turns(ours, release if compared else None, row, options.repeats)
        costs[row] = new
        if new:
            usual = costs.get((name, "usual", way)) if size == "tenfold" else None
            targeted = "targets" in options.jobs and (way == "command" or not JOBS[name].command)
            goals = TARGETS.get((name, size), {}) if targeted else {}
            print(describe(row, new, old, usual, goals), flush=True)
            missed |= not all(verdicts(goals, ratios(new, old, usual)).values())
    return all(costs.values()) and not missed


def main(arguments: list[str] | None = None) -> int:
    names = ["targets", *GROUPS, *JOBS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", default=["commands"], help=", ".join(names))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--release", help="a commit or a folder")
    parser.add_argument("--alone", action="store_true", help="time the release only for `targets`")
    parser.add_argument("--python", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--repeats", type=int, default=1, help="the least of them counts")
    parser.add_argument("--keep", type=Path, help="a folder that keeps inputs and builds for later")
    options = parser.parse_args(arguments)
    options.release = options.release or (
        RELEASE_OF_TARGETS if "targets" in options.jobs else LAST_RELEASE
    )
    if unknown := set(options.jobs) - set(names):
        parser.error(f"There is no job {', '.join(unknown)}. Choose from {', '.join(names)}.")
    with tempfile.TemporaryDirectory() as scratch, standing_in(scratch) as mirror:
        if SHARED.exists():
            mirror.serve_shared(SHARED)
        (folder := (options.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        return 0 if time_rows(options, folder) else 1


if __name__ == "__main__":
    sys.exit(main())
