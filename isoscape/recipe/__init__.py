"""The TOML recipe that describes a build, and the catalogue entries that it can name."""

import lazy_loader

# The names are in __init__.pyi, and load on first use: many jobs need only `entries`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
