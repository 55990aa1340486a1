"""Where a specimen comes from: posterior maps, regions, and the tests that go with them."""

from isoscape.public_names import on_first_use

# Loaded on first use: a build needs only `distribution`.
_HOMES = {
    "Assignment": "job",
    "Assumptions": "reading",
    "FindSite": "travel",
    "Isotope": "rasters",
    "Landscape": "landscape",
    "Posterior": "posterior",
    "Questions": "answers",
    "Specimen": "specimens",
    "Tissue": "tissue",
    "assign": "job",
    "calibrate": "validation",
    "open_landscape": "reading",
    "read_specimens": "specimens",
    "summarise": "answers",
    "union": "posterior",
    "validate": "validation",
}

__all__ = [*_HOMES]
__getattr__ = on_first_use(__name__, _HOMES)
