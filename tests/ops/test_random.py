import pytest
import scipy.stats
import torch

from surrogpu import ops
from surrogpu.ops.random import coarse_uniform, words


def splitmix64(state, count):
    for _ in range(count):
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def test_words_are_splitmix64():
    drawn = words(torch.tensor([1234567, -5]), 6).tolist()
    assert drawn[0][0] == 6457827717110365317  # The published first output for this seed.
    for key, row in zip((1234567, 2**64 - 5), drawn, strict=True):
        assert [word % 2**64 for word in row] == list(splitmix64(key, 6))


def test_a_shard_draws_what_it_would_in_the_whole_batch():
    whole = ops.uniform(ops.run_keys(3, 7), 5)
    assert torch.equal(ops.uniform(ops.run_keys(3, 2, first_run=4), 5), whole[4:6])


def test_seeds_share_no_run_and_forks_do_not_commute():
    keys = torch.cat([ops.run_keys(seed, 500) for seed in range(40)])
    assert len(keys.unique()) == len(keys)
    assert (ops.fork(ops.fork(keys, 1), 2) != ops.fork(ops.fork(keys, 2), 1)).all()


@pytest.mark.parametrize(
    ("draw", "law"), [(ops.uniform, "uniform"), (coarse_uniform, "uniform"), (ops.normal, "norm")]
)
def test_draws_follow_their_law_and_runs_are_uncorrelated(draw, law):
    values = draw(ops.run_keys(0, 6), 20001).double()
    assert scipy.stats.kstest(values.flatten(), law).pvalue > 0.001
    shifted = torch.cat([values[:, 1:], values[:, :-1]])
    assert (shifted.corrcoef() - torch.eye(12)).abs().max() < 0.03


@pytest.mark.parametrize("design", [ops.latin_hypercube, ops.sobol])
def test_designs_put_one_point_in_each_slice(design, either_path):
    x = design(ops.run_keys(1, 3), 32, 5)
    slices = (x * 32).long().sort(1).values
    assert torch.equal(slices, torch.arange(32)[:, None].expand(3, 32, 5))
    assert not torch.equal(x[0], x[1])


def test_sobol_is_more_even_than_a_latin_hypercube():
    sobol, latin = (
        design(ops.run_keys(0, 1), 256, 4)[0] for design in (ops.sobol, ops.latin_hypercube)
    )
    assert scipy.stats.qmc.discrepancy(sobol) < 0.5 * scipy.stats.qmc.discrepancy(latin)
