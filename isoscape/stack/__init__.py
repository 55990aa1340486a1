"""Layers onto a grid: warp, rasterise, fill, neighbourhoods, and the catalogue of sources."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isoscape.stack.model import Stack

__all__ = ["Stack"]


def __getattr__(name: str) -> Any:
    # On first use, so that listing the catalogue does not wait for GDAL and numba.
    if name == "Stack":
        from isoscape.stack.model import Stack

        return Stack
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
