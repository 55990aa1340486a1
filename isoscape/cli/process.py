"""Settings for a process of our own, which a library must leave to its caller."""

import atexit
import gc
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from isoscape.runtime.memory import keep_freed_memory

_SELDOM_USED = ("fontTools.agl", "numpy.f2py", "numpy.testing", "pydoc", "soupsieve", "yaml")
"""The libraries import these just in case, which would take a tenth of a short command."""


def waste_no_time() -> None:
    """Call it before the scientific libraries are imported."""
    # Imports make many lasting objects, so the collector's first round waits until they are done.
    gc.set_threshold(500_000)
    gc.callbacks.append(_spare_the_imports)
    # At the exit it would free them one by one.
    atexit.register(gc.freeze)
    # Each of OpenBLAS's threads would spin for a tenth of a second, at its start and after any use.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Given keys, rasterio uses boto3 at once, and must learn at once if it cannot be imported.
    has_keys = "AWS_ACCESS_KEY_ID" in os.environ
    sys.meta_path.insert(0, _Postponer(_SELDOM_USED if has_keys else (*_SELDOM_USED, "boto3")))
    # No figure has three dimensions, and Matplotlib does without them.
    sys.modules["mpl_toolkits.mplot3d"] = None  # type: ignore[assignment]
    warnings.filterwarnings("ignore", "Unable to import Axes3D")
    keep_freed_memory()


def _spare_the_imports(*_: object) -> None:
    """Before the first round, which would take a fifth of a second to find that they all last."""
    gc.callbacks.remove(_spare_the_imports)
    gc.freeze()
    gc.set_threshold(100_000)


class _Postponer(Loader):
    """The first import of each module gives a stand-in, which imports it when it is used.

    `importlib.util.LazyLoader` is not safe among threads in all the Pythons that we support.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._waiting, self._lock = set(names), threading.Lock()

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        """A module that is not installed must still fail to import."""
        if name not in self._waiting or not PathFinder.find_spec(name, path):
            return None
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        """Make the stand-in."""
        self._waiting.discard(module.__name__)
        vars(module)["__getattr__"] = partial(self._attribute, module)

    def _attribute(self, stand_in: ModuleType, name: str) -> Any:
        # Warnings and pickles look through all modules for these.
        if name in ("__file__", "__warningregistry__"):
            raise AttributeError(name)
        with self._lock:
            if sys.modules.get(stand_in.__name__) is stand_in:
                del sys.modules[stand_in.__name__]
        return getattr(import_module(stand_in.__name__), name)
