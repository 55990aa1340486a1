import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PACKAGES = {"isoscape": "isoscape", "covariates": "isoscape/covariates"}


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    expected = set()
    for folder, package in PACKAGES.items():
        hidden = shutil.ignore_patterns("__pycache__", ".*")
        copy = shutil.copytree(CHECKOUT / folder, tmp_path / folder, ignore=hidden)
        paths = (path.relative_to(copy) for path in copy.rglob("*") if path.is_file())
        expected |= {f"{package}/{path.as_posix()}" for path in paths}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path)
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected
    assert "isoscape/covariates/recipes/western-europe.toml" in held
    assert wheel.name.endswith("-py3-none-any.whl")


def test_the_catalogue_is_found_in_a_clone_that_is_not_installed():
    hide = "import runpy, sys; sys.modules['isoscape.covariates'] = None"
    command = [
        sys.executable,
        "-c",
        f"{hide}; runpy.run_module('isoscape', {{}}, '__main__')",
        "sources",
    ]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, encoding="utf-8")
    assert "etopo5" in done.stdout, done.stderr
