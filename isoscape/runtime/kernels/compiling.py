"""The one way to compile a kernel with numba, and to keep it between runs."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from isoscape.runtime.digests import digest
from isoscape.runtime.kernels.linking import Kernel

_IMPORT = re.compile(r"\nfrom ([\w.]+) import (\([^)]*\)|.*)")


def compiled(function: Callable | None = None, /, **options: Any) -> Any:
    """`numba.njit`, without the GIL, with NumPy's rules for division, and cached on disk."""
    if function is None:
        return partial(compiled, **options)
    usual = {"nopython": True, "nogil": True, "error_model": "numpy"}
    return _KeptKernel(function, usual | options)


in_place = compiled(_nrt=False)
"""For a kernel that allocates nothing. It counts no references to arrays, and compiles sooner."""

exact = in_place(fastmath={"contract"})
"""The same, for values of single cells: equal cells must give equal bits, or ties would break."""


def inlined(function: Callable) -> Any:
    """For a step of such a kernel."""
    return in_place(function, forceinline=True)


def awaits_cache(kernel: Any) -> bool:
    """Whether a kernel has yet to be compiled, and could then be kept."""
    kept = kernel._cache
    return isinstance(kept, _KernelCache) and not (
        kernel.overloads or kept._cache_file._load_index()
    )


class _KeptKernel(Kernel):
    """Its cache is opened when it is first called, as most kernels of a run never are."""

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        super().__init__(function, {}, options)
        self._stamp = _source_digest(Path(function.__code__.co_filename), function.__module__)
        del self._cache

    @cached_property
    def _cache(self) -> Any:
        # With no folder to write to, numba raises this; the kernel is then compiled in every run.
        with suppress(RuntimeError):
            return _KernelCache(self.py_func, self._stamp)
        return NullCache()


class _KernelCache(FunctionCache):
    """numba's own cache watches one file, but a kernel also holds the code that it imports."""

    def __init__(self, function: Callable, stamp: str) -> None:
        super().__init__(function)
        # As part of the version, because numba tests that before it unpickles an index, which
        # may name classes that the new code no longer has.
        self._cache_file._version = version = f"{numba.__version__} {stamp}"
        # numba writes the index first, so a kill could otherwise pair it with older machine code.
        pattern = self._cache_file._data_name_pattern
        self._cache_file._data_name_pattern = pattern.replace(".{", f".{digest(version)[:6]}.{{")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler. Machine code needs only the allocator."""
        rtsys.initialize(context)
        kernel = None
        with self._guard_against_spurious_io_errors():
            kernel = self._load_overload(signature, context)
        if kernel is None:
            _say_so()
        return kernel

    def save_overload(self, signature: Any, result: Any) -> None:
        # A full disk is no reason to stop: the kernel is ready.
        with suppress(OSError):
            super().save_overload(signature, result)


@cache
def _say_so() -> None:
    logging.getLogger("isoscape").info(
        "Compiling for this machine, which can take a minute. Each kind of job needs this once."
    )


@cache
def _source_digest(file: Path, module: str) -> str:
    """Of a module and all that it imports from its own package, directly or not."""
    root = file.parents[module.count(".")]
    found, waiting = set(), [file]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _imported_files(path, root, module.partition(".")[0])
    return digest(*map(_source, sorted(found)))


@cache
def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8")


@cache
def _imported_files(file: Path, root: Path, package: str) -> list[Path]:
    files = []
    for module, names in _IMPORT.findall(f"\n{_source(file)}"):
        if module.partition(".")[0] == package:
            files.append((home := root.joinpath(*module.split("."))).with_suffix(".py"))
            if home.is_dir():
                files += [home / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
    return [*filter(Path.is_file, files)]
