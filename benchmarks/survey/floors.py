"""The five hottest kernels against their floors: operations at the matrix rate, or bytes at the bandwidth.

Operations are those of the formula, with 20 for an exponential, a logarithm or a root. Bytes are
the inputs and outputs, once each.
"""

from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.survey.sizes import Size, Work, cost
from benchmarks.timing import Row
from surrogpu import ops
from surrogpu.surrogates import AdditiveGP, Data, GaussianProcess, Kriging

SPECIAL = 20
# A Matern correlation with its slope: a root, an exponential and a few products.
MATERN = 2 * SPECIAL + 8


def _likelihood(process: GaussianProcess, data: Data) -> Work:
    """Of the first run's two outputs."""
    likelihood = process.likelihood(data := Data(*(part[:1] for part in data)))
    flat = data.x.new_ones(2, sum(likelihood.counts))
    flat[:, -1] = -12
    return partial(likelihood.negative_log, flat, likelihood.training_data(data))


def _kernels() -> Iterator[tuple[str, Work, float, float]]:
    """Each with its float64 operations and its bytes."""
    runs, n, d, m, q = 11, 300, 10, 2, 100
    (x, y, _), query = Size(points=n).sample(), Size(points=q).sample(1)[0]
    model = Kriging.dace().fit(x, y)
    entries = runs * q * n
    yield (
        "Kriging mean",
        partial(model.predict, query),
        entries * (2 * (d + 2) + SPECIAL + 1 + 2 * m),
        8 * runs * (n + q) * (d + m),
    )

    # Factorising and inverting are n^3 together.
    dense = n**3 + n**2 * (2 * (d + 2) + MATERN + 2 * d + 8)
    yield (
        "Kriging likelihood and gradient",
        _likelihood(Kriging(), model.data),
        2 * dense,
        2 * 8 * n * (d + 1),
    )

    posterior = AdditiveGP(fit_steps=1).posterior(model.data, model.data.blank_memory())
    width = posterior.fitted.kernel.feature_variances.shape[2]
    work = _likelihood(AdditiveGP(), model.data)
    yield "auto's likelihood and gradient", work, 2 * (dense + 4 * n**2 * width), 2 * 8 * n * width
    yield (
        "auto's predictions",
        partial(posterior.at, query),
        m * entries * (2 * width + 2 * n + 2 * (d + 2) + MATERN + 4) + 7 * runs * q * width,
        8 * runs * m * n * (width + n + q),
    )

    (x, y, _), key = Size(runs=128).sample(), ops.run_keys(0, 128)
    work = partial(ops.breed, key, x, y[..., 0].contiguous(), 100, (1.0, 20.0), (1 / d, 20.0))
    # Per variable: 1.5 draws, crossover's two powers, and mutation's two on one in d; in float32.
    each = 12 + 4 * SPECIAL + 30 + (4 * SPECIAL + 15) / d
    yield "breeding", work, x.numel() * each / 2, 16 * x.numel()


def _best(work: Work) -> float:
    return min(cost(work)[0] for _ in range(3))


@torch.inference_mode()
def rows(quick: bool) -> Iterator[Row]:
    matrix, large = (
        torch.rand(800, 800, dtype=torch.float64),
        torch.ones(2, 2**24, dtype=torch.float64),
    )
    rate = 2 * 800**3 / _best(lambda: matrix @ matrix)
    bandwidth = 8 * large.numel() / _best(lambda: large[0].copy_(large[1]))
    yield Row("torch's matrix rate, float64", "GFLOP/s", rate / 1e9)
    yield Row("bandwidth", "GB/s", bandwidth / 1e9)
    for name, work, operations, moved in _kernels():
        floor = max(operations / rate, moved / bandwidth)
        yield Row(name, "ms", 1e3 * _best(work), "its floor", 1e3 * floor, 1 / 3)
