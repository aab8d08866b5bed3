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
from surrogpu.surrogates import Kriging
from surrogpu.surrogates.blend import fitting
from surrogpu.surrogates.blend.evidence import Logs, Sample, negative_log_evidence
from surrogpu.surrogates.kriging import likelihood

SPECIAL = 20
# A Matern correlation with its slope: a root, an exponential and a few products.
MATERN = 2 * SPECIAL + 8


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

    systems = likelihood.Systems(*(part[:2] for part in likelihood.standardise(model.data, 0, m)))
    lengths, nugget = x.new_full((2, d), 3), x.new_full((2,), 1e-6)
    # Factorising and inverting are n^3 together.
    dense = n**3 + n**2 * (2 * (d + 2) + MATERN + 2 * d + 8)
    work = partial(likelihood.negative_log_likelihood, "matern52", systems, lengths, nugget)
    yield "Kriging likelihood and gradient", work, 2 * dense, 2 * 8 * n * (d + 1)

    valid, seen = torch.ones(runs, n, dtype=torch.bool), x.new_full((runs, 1), n)
    memory = x.new_zeros(runs, m, 2 * d + 7).index_fill(2, torch.tensor(2 * d + 6), n)
    blend = fitting.fit_blend(x, y, valid, ~valid, memory, seen, m, noisy=False)
    features = blend.splines(x[:, :n])[:2]
    width = features.shape[2]
    sample = Sample(x[:2], features, blend.splines.width[:2, 0].log(), y[:2, :, 1], valid[:2])
    work = partial(negative_log_evidence, Logs.of(memory[:2, 0, :-1]), sample)
    yield "auto's likelihood and gradient", work, 2 * (dense + 4 * n**2 * width), 2 * 8 * n * width
    yield (
        "auto's predictions",
        partial(blend.belief, query),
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
