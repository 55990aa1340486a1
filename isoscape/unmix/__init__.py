"""Sediment unmixing: the share of each source in a sediment. It needs nothing of the rasters."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that reading a table does not load the samplers or matplotlib.
_HOMES = {
    "Fingerprints": "data",
    "Fit": "result",
    "Model": "models",
    "NotConvergedError": "posterior",
    "PRESETS": "models",
    "Posterior": "posterior",
    "Sampling": "sampling",
    "demo": "job",
    "estimate": "estimation",
    "fit": "job",
    "locate_targets": "space",
    "read_fingerprints": "reading",
    "Design": "virtual",
    "PAPER_RULES": "selection",
    "Plan": "sensitivity",
    "Rules": "selection",
    "Selection": "selection",
    "Study": "sensitivity",
    "conclude": "conclusions",
    "default_tracers": "selection",
    "score_shares": "scores",
    "select": "study_jobs",
    "study": "study_jobs",
    "virtual_mixtures": "virtual",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
