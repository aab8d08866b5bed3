"""Each surrogate's fit, and its predictions at 100 points."""

from collections.abc import Callable, Iterator
from functools import partial

from scipy.interpolate import RBFInterpolator
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from torch import Tensor

from benchmarks.kriging import botorch_fit, botorch_mean
from benchmarks.survey.sizes import Size, against, sizes
from benchmarks.timing import Row
from surrogpu import surrogates

type Predictor = Callable[[Tensor], object]


def _botorch(x: Tensor, y: Tensor) -> Predictor:
    model = botorch_fit(x, y)
    return lambda query: botorch_mean([model], query[None])


def _svr(x: Tensor, y: Tensor) -> Predictor:
    return MultiOutputRegressor(SVR()).fit(x.numpy(), y.numpy()).predict


def _network(x: Tensor, y: Tensor) -> Predictor:
    """As many steps of Adam as ours takes, on the same layers."""
    epochs = max(1, 300 // -(-len(x) // 128))
    steps = {"max_iter": epochs, "n_iter_no_change": epochs, "batch_size": min(len(x), 128)}
    return (
        MLPRegressor(hidden_layer_sizes=(32, 32), random_state=0, **steps)
        .fit(x.numpy(), y.numpy())
        .predict
    )


# Ours, the peer's name and fit, and the most points.
SURROGATES = {
    "kriging": (surrogates.Kriging(), "BoTorch", _botorch, 1236),
    "svr": (surrogates.SVR(), "scikit-learn", _svr, 10_000),
    "rbf": (surrogates.RBF(), "SciPy", partial(RBFInterpolator, kernel="cubic"), 1236),
    "network": (surrogates.Network(), "scikit-learn", _network, 10_000),
}


def rows(quick: bool) -> Iterator[Row]:
    factors = ["runs"] if quick else ["runs", "variables", "objectives", "points"]
    for name, (surrogate, peer, fit, most) in SURROGATES.items():
        for size in sizes(*factors, most_points=most):
            if name == "kriging" and size.points > 1000:
                size = Size(runs=2, points=size.points)
            if name == "rbf" and size.variables >= size.points:
                size = size._replace(points=2 * size.variables)
            (x, y, _), query, fitted = size.sample(), size._replace(points=100).sample(1)[0], {}

            def keep(who: str, fit: Callable, *data: Tensor, fitted: dict = fitted) -> None:
                fitted[who] = fit(*data)

            ours, theirs = (
                partial(keep, "ours", surrogate.fit, x, y),
                partial(keep, peer, fit, x[0], y[0]),
            )
            yield against(f"{name} fit", size, ours, {peer: theirs})
            ours, theirs = partial(fitted["ours"].predict, query), partial(fitted[peer], query[0])
            yield against(f"{name} predict", size, ours, {peer: theirs})
