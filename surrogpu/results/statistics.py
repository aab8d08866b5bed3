"""Tests between the scores of algorithms, on SciPy."""

__lazy_modules__ = ["scipy.stats"]

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu, norm, wilcoxon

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


def holm(p_values: ArrayLike, family: int | None = None) -> np.ndarray:
    """The p-values of a family of tests, corrected by Holm's (1979) step-down rule.

    They may be only some of a `family` of that size. The others then count as not significant.
    """
    p = np.asarray(p_values, dtype=float)
    order, left = p.argsort(), (family or len(p)) - np.arange(len(p))
    corrected = np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * left).clip(max=1)
    return corrected


def against_the_best(p_values: ArrayLike) -> np.ndarray:
    """The corrected p-values of all the others against whichever looked best.

    Any pair might have come to be tested, so the family is that of all pairs.
    """
    return holm(p_values, math.comb(np.size(p_values) + 1, 2))


def can_be_significant(least_p: ArrayLike, contenders: int) -> np.ndarray:
    """Whether a test against the best could find anything, if this is the least p that it can give."""
    return np.asarray(least_p) * math.comb(contenders, 2) < SIGNIFICANCE


def rank_difference_test(total: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Two-sided p-values for sums of differences in rank, by the normal approximation (Demšar, 2006)."""
    return 2 * norm.sf(np.abs(total) / np.sqrt(np.maximum(variance, 1e-300)))
