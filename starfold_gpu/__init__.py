"""Find groups in a numeric table, and learn how far to trust them.

Names load on first use, from where `__init__.pyi` says, so importing the package costs nothing and
touches no device.
"""

import lazy_loader

from starfold_gpu.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
