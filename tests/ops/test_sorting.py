import jaxtyping
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from surrogpu import ops

quickly = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def rank_by_definition(f, violation):
    def beats(i, j):
        if violation[i] or violation[j]:
            return violation[i] < violation[j]
        return (f[i] <= f[j]).all() and (f[i] < f[j]).any()

    rank, left, front = np.zeros(len(f), int), set(range(len(f))), 0
    while left:
        best = {j for j in left if not any(beats(i, j) for i in left)}
        rank[list(best)], left, front = front, left - best, front + 1
    return rank.tolist()


@st.composite
def tied_populations(draw):
    points, objectives = draw(st.integers(1, 14)), draw(st.integers(1, 4))
    values = st.sampled_from([-np.inf, -1.0, -0.0, 0.0, 1.0, 1 + 2**-52, 2.0, 1e300])
    f = draw(arrays(float, (3, points, objectives), elements=values, fill=st.nothing()))
    violations = st.sampled_from([0, 0, 0, 1e-300, 2.0, np.inf])
    return f, draw(arrays(float, (3, points), elements=violations))


@quickly
@given(tied_populations())
def test_ranks_match_the_definition_with_ties_and_constraints(either_path, population):
    f, violation = map(torch.from_numpy, population)
    rank = ops.front_rank(f, violation < torch.inf, violation.nan_to_num(posinf=0))
    assert rank.tolist() == [rank_by_definition(*run) for run in zip(*population, strict=True)]


@pytest.mark.parametrize(
    ("points", "objectives"), [(150, 2), (150, 3), (90, 8), (1100, 2), (1100, 3)]
)
def test_ranks_match_pymoo(either_path, rand, points, objectives):
    f = (rand(4, points, objectives) * 40).round()
    for run, rank in zip(f, ops.front_rank(f), strict=True):
        assert rank.tolist() == NonDominatedSorting().do(run.numpy(), return_rank=True)[1].tolist()


@pytest.mark.parametrize("objectives", [1, 2, 3])
def test_n_points_in_n_fronts(either_path, rand, objectives):
    place = rand(2, 300).argsort()
    assert torch.equal(ops.front_rank(place.double().unsqueeze(2).repeat(1, 1, objectives)), place)


@pytest.mark.parametrize("objectives", [2, 3])
def test_a_large_batch_selects_as_its_runs_do_alone(either_path, rand, objectives):
    f, violation = (rand(70, 60, objectives) * 9).round(), (rand(70, 60) - 0.8).relu()
    together = ops.select_survivors(f, violation, 20)[0]
    alone = [
        ops.select_survivors(*run, 20)[0]
        for run in zip(f.split(1), violation.split(1), strict=True)
    ]
    assert torch.equal(together, torch.cat(alone))
    worst = ops.front_rank(f, violation=violation).sort(1).values[:, :20]
    assert torch.equal(ops.front_rank(f, violation=violation).gather(1, together), worst)


def test_nan_comes_last():
    f = torch.tensor([[[torch.nan, 0], [1, 1], [2, 2]]])
    assert ops.front_rank(f).tolist() == [[2, 0, 1]]


@pytest.mark.parametrize("objectives", [2, 3])
def test_crowding_matches_pymoo(either_path, rand, objectives):
    f = rand(4, 60, objectives)
    rank = ops.front_rank(f)
    for values, ranks, crowding in zip(f, rank, ops.crowding_distance(f, rank), strict=True):
        for front in ranks.unique():
            members = ranks == front
            # pymoo averages over the objectives where Deb sums.
            expected = calc_crowding_distance(values[members].numpy()) * objectives
            np.testing.assert_allclose(crowding[members], expected if members.sum() > 1 else np.inf)


@pytest.mark.parametrize("objectives", [2, 3])
def test_survivors_are_the_best_by_front_then_crowding(either_path, rand, objectives):
    f, violation = rand(5, 70, objectives), (rand(5, 70) - torch.linspace(0, 1, 5)[:, None]).relu()
    rank = ops.front_rank(f, violation=violation)
    crowding = ops.crowding_distance(f, rank)
    best, survival_key = ops.select_survivors(f, violation, 30)
    for run in range(5):
        assert best[run].tolist() == np.lexsort((-crowding[run], rank[run]))[:30].tolist()
    assert (survival_key.diff() >= 0).all()


def test_tournament_odds_are_those_of_two_distinct_entrants(rand):
    winners = ops.tournament(torch.tensor([[3, 0, 1, 1]]), rand(1, 2, 60000))
    np.testing.assert_allclose(winners[0].bincount() / 60000, [0, 0.5, 0.25, 0.25], atol=0.01)


def test_the_suite_enforces_shape_annotations(rand):
    # This would broadcast without a word.
    with pytest.raises(jaxtyping.TypeCheckError):
        ops.select_survivors(rand(3, 7, 2), rand(1, 7), 4)
