"""Regression models, fitted to every run and output at once."""

# GPyTorch and BoTorch take a fifth of a second to load, and most algorithms need neither.
__lazy_modules__ = ["surrogpu.surrogates.kriging.model"]


from surrogpu.surrogates.adapters import GPyTorchSurrogate, ScikitLearn
from surrogpu.surrogates.base import Data, Model, Surrogate
from surrogpu.surrogates.kriging.fitting import Kriging
from surrogpu.surrogates.kriging.model import KrigingModel
from surrogpu.surrogates.network import Network
from surrogpu.surrogates.rbf import RBF
from surrogpu.surrogates.svr import SVR, SVRModel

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
