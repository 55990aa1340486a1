import os
import subprocess
import sys

KERNEL = """
from isoscape.runtime.kernels.compiling import compiled
from package.middle import scaled

@compiled
def kernel(value):
    return scaled(value)
"""
MIDDLE = """
from isoscape.runtime.kernels.compiling import compiled
from package.constants import FACTOR

@compiled
def scaled(value):
    return FACTOR * value
"""
CALL = "from package.top import kernel; print(kernel(1), len(kernel.stats.cache_hits))"


def write_package(folder):
    (folder / "package").mkdir()
    for name, text in {"top": KERNEL, "middle": MIDDLE, "constants": "FACTOR = 2"}.items():
        (folder / f"package/{name}.py").write_text(text)


def call(folder, **environment):
    command = [sys.executable, "-B", "-c", CALL]
    return subprocess.check_output(command, cwd=folder, env=os.environ | environment).split()


def test_a_kernel_is_kept_until_a_file_that_it_imports_changes(tmp_path):
    write_package(tmp_path)
    assert [call(tmp_path), call(tmp_path)] == [[b"2", b"0"], [b"2", b"1"]]
    (tmp_path / "package/constants.py").write_text("FACTOR = 3")
    assert call(tmp_path) == [b"3", b"0"]


def test_a_class_that_a_kept_kernel_took_may_be_renamed(tmp_path):
    write_package(tmp_path)
    for name in ("Old", "New"):
        made = f"from typing import NamedTuple\nclass {name}(NamedTuple):\n    value: int\n"
        used = f"@compiled\ndef first(pair):\n    return pair.value\nFACTOR = first({name}(2))\n"
        constants = f"from isoscape.runtime.kernels.compiling import compiled\n{made}{used}"
        (tmp_path / "package/constants.py").write_text(constants)
        assert call(tmp_path) == [b"2", b"0"]


def test_a_kernel_runs_with_no_folder_to_write_to(tmp_path):
    write_package(tmp_path)
    (blocked := tmp_path / "package/__pycache__").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert call(tmp_path, **homes) == [b"2", b"0"]


def test_only_a_run_that_compiles_says_so(tmp_path):
    write_package(tmp_path)
    code = f"from isoscape.cli.console import show_notices; show_notices(); {CALL}"
    command = [sys.executable, "-B", "-c", code]
    runs = [subprocess.run(command, cwd=tmp_path, capture_output=True, text=True) for _ in range(2)]
    assert [run.stderr.count("Compiling") for run in runs] == [1, 0]


def test_a_kept_kernel_loads_without_the_compiler(tmp_path):
    write_package(tmp_path)
    code = f"{CALL}; import sys; print('numba.np.arraymath' in sys.modules)"
    runs = [subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) for _ in range(2)]
    assert [it.split() for it in runs] == [[b"2", b"0", b"True"], [b"2", b"1", b"False"]]
