"""Find groups in a numeric table, and learn how far to trust them.

Names load on first use, so importing the package costs nothing and touches no device.
"""

import importlib
from typing import TYPE_CHECKING, Any

from starfold_gpu.version import __version__ as __version__

if TYPE_CHECKING:
    from starfold_gpu.api.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        public = importlib.import_module("starfold_gpu.api.public")
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
