import numpy as np
import pytest
import scipy.stats
import torch
from pymoo.operators.crossover.sbx import cross_sbx
from pymoo.operators.mutation.pm import mut_pm

from surrogpu import ops

SAMPLES = 20000
BOUNDS = np.zeros(1), np.ones(1)


def same_law(ours, theirs):
    return (
        scipy.stats.ks_2samp(ours.flatten().numpy().round(6), theirs.flatten().round(6)).pvalue
        > 0.001
    )


@pytest.mark.parametrize(
    ("a", "b", "eta"), [(0.3, 0.6, 2.0), (0.9, 0.02, 20.0), (0.0, 0.2, 0.5), (0.999, 0.95, 2.0)]
)
def test_crossover_has_the_law_of_pymoos(rand, a, b, eta):
    first, second = (torch.full((1, SAMPLES, 1), value, dtype=torch.float64) for value in (a, b))
    ours = ops.simulated_binary_crossover(
        first, second, torch.ones(1, SAMPLES, 1), rand(1, SAMPLES, 1).float(), eta
    )
    column = np.ones((SAMPLES, 1))
    parents = torch.cat([first, second]).numpy()
    theirs = cross_sbx(
        parents,
        *BOUNDS,
        eta * column,
        column / 2,
        column / 2,
        random_state=np.random.default_rng(1),
    )
    for child, expected in zip(ours.view(2, -1), theirs, strict=True):
        assert same_law(child, expected)


@pytest.mark.parametrize(
    ("x", "eta", "rate"), [(0.5, 20.0, 1.0), (0.01, 20.0, 0.3), (0.97, 3.0, 0.5)]
)
def test_mutation_has_the_law_of_pymoos(rand, x, eta, rate):
    designs = torch.full((1, SAMPLES, 1), x, dtype=torch.float64)
    ours = ops.polynomial_mutation(designs, rand(1, SAMPLES, 1).float(), rate, eta)
    row = np.ones(SAMPLES)
    theirs = mut_pm(
        designs[0].numpy(),
        *BOUNDS,
        eta * row,
        rate * row,
        False,
        random_state=np.random.default_rng(1),
    )
    assert same_law(ours, theirs)


def test_offspring_stay_in_the_cube_even_from_its_corners(rand):
    x = torch.cat([rand(3, 10, 7).round(), rand(3, 10, 7) * 1e-300], 1)
    children = ops.breed(ops.run_keys(0, 3), x, torch.zeros(3, 20), 501, (1.0, 0.0), (0.5, 0.0))
    assert children.shape == (3, 501, 7)
    assert ((children >= 0) & (children <= 1)).all()


def test_each_run_has_its_own_settings(rand):
    x, rate = rand(2, 10, 7), torch.tensor([0.0, 1.0]).view(2, 1, 1)
    children = ops.breed(ops.run_keys(0, 2), x, torch.zeros(2, 10), 40, (rate, 20.0), (rate, 20.0))
    is_copy = (children.unsqueeze(2) == x.unsqueeze(1)).all(3).any(2)
    assert is_copy[0].all()
    assert not is_copy[1].any()


def test_a_large_batch_mutates_as_its_runs_do_alone(rand):
    x, draws, rate = rand(30, 100, 10), rand(30, 100, 10).float(), rand(30, 1, 1).float()
    alone = [
        ops.polynomial_mutation(*run, 20 * run[2])
        for run in zip(x.split(1), draws.split(1), rate.split(1), strict=True)
    ]
    assert torch.equal(ops.polynomial_mutation(x, draws, rate, 20 * rate), torch.cat(alone))


def test_clipped_crossover_lands_on_a_bound_as_often_as_the_closed_form_says():
    first, draws = (
        torch.full((1, 100_000, 1), 0.01, dtype=torch.float64),
        ops.uniform(ops.run_keys(0, 1), 100_000, 1),
    )
    arguments = first, first + 0.2, torch.ones_like(first).float(), draws.float(), 2.0
    assert not (ops.simulated_binary_crossover(*arguments) == 0).double().mean() > 1e-4
    on_bound = (ops.simulated_binary_crossover(*arguments, clipped=True) == 0).sum() / 100_000
    # Half of the pairs cross, and the spread factor exceeds 1.1 with chance 1.1^-(eta + 1) / 2.
    assert on_bound == pytest.approx(0.5 * 0.5 * 1.1**-3, rel=0.03)
