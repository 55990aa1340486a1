"""Sediment unmixing: the share of each source in a sediment. It needs nothing of the rasters."""

from isoscape.public_names import on_first_use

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
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
