"""Sediment unmixing: the share of each source in a sediment. It needs nothing of the rasters."""

import lazy_loader

# The names are in __init__.pyi, and load on first use: the scientific stack imports slowly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
