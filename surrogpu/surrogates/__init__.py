"""Regression models, fitted to every run and output at once."""

from surrogpu.surrogates.adapters import GPyTorchSurrogate
from surrogpu.surrogates.base import Data, Model, Surrogate
from surrogpu.surrogates.kriging.fitting import Kriging
from surrogpu.surrogates.kriging.model import KrigingModel
from surrogpu.surrogates.svr import SVR, SVRModel

__all__ = [
    "SVR",
    "Data",
    "GPyTorchSurrogate",
    "Kriging",
    "KrigingModel",
    "Model",
    "SVRModel",
    "Surrogate",
]
