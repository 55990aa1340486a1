"""Strontium isoscapes with honest uncertainty, origin assignment and sediment unmixing."""

import lazy_loader

__version__ = "0.8.0"

# The names are in __init__.pyi, and load on first use: the scientific stack imports slowly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
