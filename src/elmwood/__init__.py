"""Extreme learning machines: models of tables and series that train in seconds.

The names in ``__all__`` are the public interface. They load when first used, so that the command
line starts without importing scikit-learn.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
