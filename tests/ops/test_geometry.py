import moocore
import numpy as np
import pytest
import torch
from pymoo.util.ref_dirs import get_reference_directions
from sklearn.cluster import KMeans

from surrogpu import ops
from surrogpu.ops.bfgs import minimise
from surrogpu.ops.directions import nearest_direction, neighbourhoods
from surrogpu.ops.repeats import is_repeat


def test_kmeans_is_a_fixed_point_as_good_as_scikit_learns(either_path, rand):
    x = rand(8, 300, 3) * 1e-6 + 5
    labels, centroids = ops.kmeans(ops.run_keys(0, 8), x, 20)
    distances = torch.cdist(x - 5, centroids - 5)
    assert torch.equal(distances.argmin(2), labels)
    torch.testing.assert_close(centroids[1, 4], x[1, labels[1] == 4].mean(0), rtol=0, atol=1e-14)
    theirs = sum(KMeans(20, n_init=1, random_state=0).fit(run).inertia_ for run in x.numpy())
    assert distances.amin(2).square().sum() < 1.08 * theirs


@pytest.mark.parametrize("distinct", [1, 3, 40])
@pytest.mark.parametrize("clusters", [1, 25, 40])
def test_kmeans_leaves_no_cluster_empty(rand, distinct, clusters):
    x = rand(3, distinct, 2)[:, torch.arange(40) % distinct]
    labels, centroids = ops.kmeans(ops.run_keys(0, 3), x, clusters)
    assert [len(run.unique()) for run in labels] == [clusters] * 3
    assert centroids.isfinite().all()


@pytest.mark.parametrize(("objectives", "divisions"), [(2, 20), (3, 12), (5, 6)])
def test_default_directions_are_das_and_dennis(objectives, divisions):
    expected = get_reference_directions("das-dennis", objectives, n_partitions=divisions)
    np.testing.assert_allclose(ops.reference_directions(objectives), expected, atol=1e-12)


def test_asf_is_the_largest_scaled_excess(rand):
    f, z, scale = rand(2, 5, 3), rand(2, 4, 3), rand(2, 4, 3)
    assert ops.asf(f, z, scale)[1, 3, 2] == ((f[1, 3] - z[1, 2]) / scale[1, 2]).max()
    assert ops.asf(f, z[0])[1, 3, 2] == (f[1, 3] - z[0, 2]).max()


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_hypervolume_gain_matches_moocore(rand, objectives):
    f, candidates, valid = (
        rand(3, 25, objectives) + 0.1,
        rand(3, 30, objectives) * 1.2,
        rand(3, 25) > 0.3,
    )
    valid[2] = False
    gain = ops.hypervolume_gain(
        candidates, f, valid, torch.ones(3, 1, objectives, dtype=torch.float64)
    )

    def volume(points):
        return moocore.hypervolume(points.numpy(), ref=1) if len(points) else 0

    for run in range(3):
        known = f[run, valid[run]]
        expected = [
            volume(torch.cat([known, point[None]])) - volume(known) for point in candidates[run]
        ]
        np.testing.assert_allclose(gain[run], expected, atol=1e-12)


def test_repeats_of_known_designs_and_of_earlier_ones(either_path, rand):
    known, x = rand(2, 9, 3), rand(2, 5, 3)
    x[0, 1], x[1, 4], x[1, 0] = known[0, 7] + 1e-12, x[1, 2], known[0, 3]
    assert is_repeat(x, known).nonzero().tolist() == [[0, 1], [1, 4]]


def test_bfgs_solves_each_problem_within_its_box():
    def rosenbrock(point):
        a, b = point.unbind(1)
        gradient = torch.stack([2 * (a - 1) - 40 * a * (b - a**2), 20 * (b - a**2)], 1)
        return (1 - a) ** 2 + 10 * (b - a**2) ** 2, gradient

    start = torch.tensor([[-1.0, 1], [0, 0], [-1, 1]], dtype=torch.float64)
    high = torch.tensor([[2, 2], [0.5, 2], [2, 2]], dtype=torch.float64)
    found = minimise(
        rosenbrock, start, (-2 * high.abs(), high), torch.tensor([True, True, False]), 200, 1e-14
    )
    np.testing.assert_allclose(found, [[1, 1], [0.5, 0.25], [-1, 1]], atol=1e-4)


@pytest.mark.parametrize("directions", [30, 900])
def test_the_nearest_directions_are_those_at_the_smallest_angles(either_path, rand, directions):
    f, vectors = rand(2, 700, 3), torch.nn.functional.normalize(rand(2, directions, 3), dim=2)
    cosines, order = (torch.nn.functional.normalize(f, dim=2) @ vectors.mT).topk(2)
    for place in (0, 1):
        nearest, cosine = nearest_direction(f, vectors, second=bool(place))
        assert torch.equal(nearest, order[..., place])
        torch.testing.assert_close(cosine, cosines[..., place])


def test_neighbourhoods_hold_the_nearest_with_ties_to_the_lower_index():
    lattice = ops.simplex_lattice(3, 40)
    order = torch.cdist(lattice, lattice).mul(40).square().round().argsort(dim=1, stable=True)
    assert torch.equal(neighbourhoods(torch.device("cpu"), 3, len(lattice), 9), order[:, :9])
