"""Run the demos, `local`, `assign` and `plan` on the lowest versions that pyproject.toml allows.

uv, which is installed for the purpose, picks the lowest release of each direct dependency.

    python -m benchmarks.tutorials.lowest [PYTHON]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.tutorials.installs import CHECKOUT, run

TEETH = "id,lon,lat,sr87_sr86\nA,-0.5,-31.3,0.7095\nB,-0.5,-31.3,0.7150\n"
COMMANDS = (
    "demo -o demo",
    "local demo teeth.csv -o ranges --figures pdf",
    "assign demo teeth.csv -o origins --joint --figures svg",
    "plan demo --sites 5 -o next",
    "unmix demo -o core",
)


def main(python: str, folder: Path) -> None:
    tools = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(python, "-m", "venv", "venv", folder=folder)
    run(tools / "python", "-m", "pip", "install", "uv", folder=folder)
    install = tools / "uv", "pip", "install", "--python", tools / "python"
    lowest = "--resolution", "lowest-direct", "--only-binary", ":all:"
    run(*install, *lowest, "-r", CHECKOUT / "pyproject.toml", folder=folder)
    run(*install, "--no-deps", "--editable", CHECKOUT, folder=folder)
    print(*run(tools / "python", "-m", "pip", "freeze", folder=folder).split())
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    (folder / "teeth.csv").write_text(TEETH)
    for command in COMMANDS:
        run(tools / "isoscape", *command.split(), folder=folder)
        print(f"isoscape {command}: passed", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            main(sys.argv[1] if sys.argv[1:] else sys.executable, Path(scratch))
        except subprocess.CalledProcessError as error:
            sys.exit(f"FAILED ({error.returncode}): {' '.join(error.cmd)}\n{error.stderr[-3000:]}")
