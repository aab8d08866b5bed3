"""Regression models, fitted to every run and output at once."""

# GPyTorch and BoTorch take long to load, and most algorithms need neither.
__lazy_modules__ = ["surrogpu.surrogates.gp.model"]

from surrogpu.surrogates.adapters import GPyTorchSurrogate, ScikitLearn
from surrogpu.surrogates.base import Data, Model, Surrogate
from surrogpu.surrogates.gp.additive import AdditivePlusMatern
from surrogpu.surrogates.gp.kernels import Stationary
from surrogpu.surrogates.gp.model import GaussianProcessModel
from surrogpu.surrogates.gp.priors import Noise
from surrogpu.surrogates.gp.process import AdditiveGP, GaussianProcess, Kriging
from surrogpu.surrogates.gp.warps import LogWarp
from surrogpu.surrogates.network import Network
from surrogpu.surrogates.rbf import RBF
from surrogpu.surrogates.svr import SVR

__all__ = [
    "RBF",
    "SVR",
    "AdditiveGP",
    "AdditivePlusMatern",
    "Data",
    "GPyTorchSurrogate",
    "GaussianProcess",
    "GaussianProcessModel",
    "Kriging",
    "LogWarp",
    "Model",
    "Network",
    "Noise",
    "ScikitLearn",
    "Stationary",
    "Surrogate",
]
