"""Cut an image into watershed basins once, then slide to the right classes or objects."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so importing the package is free.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
