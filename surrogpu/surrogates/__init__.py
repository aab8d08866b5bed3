"""Regression models, fitted to every run and output at once."""

from typing import TYPE_CHECKING, Any

from surrogpu.surrogates.adapters import GPyTorchSurrogate, ScikitLearn
from surrogpu.surrogates.base import Data, Model, Surrogate
from surrogpu.surrogates.kriging.fitting import Kriging
from surrogpu.surrogates.network import Network
from surrogpu.surrogates.rbf import RBF
from surrogpu.surrogates.svr import SVR, SVRModel

if TYPE_CHECKING:
    from surrogpu.surrogates.kriging.model import KrigingModel

__all__ = [
    "RBF",
    "SVR",
    "Data",
    "GPyTorchSurrogate",
    "Kriging",
    "KrigingModel",
    "Model",
    "Network",
    "SVRModel",
    "ScikitLearn",
    "Surrogate",
]


def __getattr__(name: str) -> Any:
    """GPyTorch and BoTorch take a fifth of a second to load, and most algorithms need neither."""
    if name != "KrigingModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from surrogpu.surrogates.kriging.model import KrigingModel

    return KrigingModel
