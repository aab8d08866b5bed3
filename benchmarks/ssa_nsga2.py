"""pysamoo's SSA-NSGA-II. Its models call `row_stack`, which NumPy now has only as `vstack`."""

import numpy as np
from pysamoo.algorithms.ssansga2 import SSANSGA2

__all__ = ["SSANSGA2"]

vars(np).setdefault("row_stack", np.vstack)
