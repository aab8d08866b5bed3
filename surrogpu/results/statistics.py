"""Wilcoxon tests between the scores of two algorithms, from SciPy."""

__lazy_modules__ = ["scipy.stats"]

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu, wilcoxon

SIGNIFICANCE = 0.05


def rank_sum_test(first: ArrayLike, second: ArrayLike) -> float:
    """Two-sided p-value for independent runs, by the normal approximation with ties corrected."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    if len(np.unique(np.concatenate([first, second]))) == 1:
        return 1.0
    return float(mannwhitneyu(first, second, method="asymptotic").pvalue)


def signed_rank_test(first: ArrayLike, second: ArrayLike) -> float:
    """Two-sided p-value for runs that are paired by seed."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    differs = first != second
    return float(wilcoxon(first[differs] - second[differs]).pvalue) if differs.any() else 1.0


def holm(p_values: ArrayLike) -> np.ndarray:
    """The p-values of a family of tests, corrected by Holm's (1979) step-down rule."""
    p = np.asarray(p_values, dtype=float)
    order = p.argsort()
    corrected = np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected
