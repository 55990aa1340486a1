"""Install the last commit as a new user would, and run `isoscape demo` and `isoscape sources`.

For each interpreter, a built wheel and then a local git URL go into a clean environment outside
the checkout. pip needs its index for the dependencies.

    python -m benchmarks.tutorials.installs python3.11 python3.13
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import CHECKOUT

GIT_URL = f"git+{CHECKOUT.as_uri()}"


def run(*command: object, folder: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["ISOSCAPE_DATA"] = str(folder / "cache")
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run([*map(str, command)], check=True, **options).stdout


def try_install(python: str, requirement: str) -> str:
    """What the demo says of its accuracy, and how long the catalogue's listing is."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tools = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        run(python, "-m", "venv", "venv", folder=folder)
        # Without --no-compile, most of the time goes into modules that are never imported.
        run(tools / "python", "-m", "pip", "install", "--no-compile", requirement, folder=folder)
        demo = run(tools / "isoscape", "demo", folder=folder).splitlines()
        listing = run(tools / "isoscape", "sources", folder=folder).splitlines()
    truth = next(line for line in demo if "Truth" in line).split(";")[-1].strip()
    return f"demo: {truth}; sources: {len(listing)} lines"


def main(pythons: list[str]) -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", GIT_URL, folder=folder)
        (wheel,) = folder.glob("*.whl")
        print(f"{wheel.name}: {wheel.stat().st_size / 1e3:.0f} kB")
        for python in pythons:
            version = run(python, "--version", folder=folder).strip()
            for route, requirement in (("wheel", str(wheel)), ("git URL", GIT_URL)):
                try:
                    outcome = try_install(python, requirement)
                except subprocess.CalledProcessError as error:
                    failures += 1
                    outcome = f"FAILED {' '.join(error.cmd)}\n{error.stderr[-3000:]}"
                print(f"{version:<16}{route:<9}{outcome}", flush=True)
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="*", default=[sys.executable], help="names or full paths")
    sys.exit(main(parser.parse_args().pythons))
