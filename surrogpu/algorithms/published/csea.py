"""CSEA (Pan, He, Tian, Wang, Zhang and Jin, 2019), with PlatEMO's settings."""

import math
from collections.abc import Callable
from typing import ClassVar

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import (
    Algorithm,
    Archive,
    Designs,
    State,
    Task,
    explore_instead,
    initial_size,
)
from surrogpu.algorithms.evolutionary.evolution import NSGA2, Scored
from surrogpu.backend.replay import iterate
from surrogpu.ops.designs import latin_hypercube
from surrogpu.ops.dominance import front_rank_of_dense
from surrogpu.ops.ordering import cycle_through, dense_rank, place_in_group, stable_order, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.scaling import low_and_span, mean_and_deviation
from surrogpu.ops.variation import mate
from surrogpu.settings import Count
from surrogpu.surrogates.network import initial_weights, layers_of, train_by_adam

_MINIBATCH = 32


def radar_selection(points: Scored, count: int) -> Int64[Tensor, "runs count"]:
    """Whole better fronts and the point nearest the diagonal, then the emptiest cells of a radar plot."""
    runs, size, objectives = points.f.shape
    rank = front_rank_of_dense(dense_rank(points.f.mT), points.violation, count)
    last = rank.gather(1, stable_order(rank, size)[:, count - 1 : count])
    low, span = low_and_span(points.f, (rank <= last) & points.valid)
    f = ((points.f - low) / span).clamp(min=0) + 1e-12
    total = f.sum(2)
    angle = torch.arange(objectives, device=f.device).double() * (2 * math.pi / objectives)
    place = (f @ torch.stack([angle.cos(), angle.sin()], 1) / total.unsqueeze(2) + 1) / 2
    side = math.ceil(math.sqrt(count))
    column, row = (place * side).long().clamp(0, side - 1).unbind(2)
    cell = column * side + row
    lag = 0.1 * objectives * total / total.masked_fill(rank > last, 0).amax(1, keepdim=True)

    off_diagonal = (f.square().sum(2) - total.square() / objectives).masked_fill(
        rank > 0, torch.inf
    )
    forced = (rank < last).scatter(1, off_diagonal.argmin(1, keepdim=True), True)
    barrier = (1e9 * (rank > last) - 1e9 * forced).double()
    crowd, distance, picks = place.new_zeros(runs, side * side), torch.full_like(total, 2), []
    for _ in range(count):
        picks.append(
            (barrier + 100 * crowd.gather(1, cell) + lag - distance).argmin(1, keepdim=True)
        )
        barrier.scatter_(1, picks[-1], torch.inf)
        crowd.scatter_add_(1, cell.gather(1, picks[-1]), torch.ones_like(last, dtype=crowd.dtype))
        distance = distance.minimum((place - take(place, picks[-1])).norm(dim=2))
    return torch.cat(picks, 1)


def train_classifier(
    x: Designs,
    label: Float[Tensor, "runs points"],
    used: Bool[Tensor, "runs points"],
    epochs: int,
    key: Key,
) -> Callable[[Designs], Float[Tensor, "runs points"]]:
    """2 x variables hidden units, batch normalisation, ReLU and a sigmoid, by Adam on squared error."""
    widths = [x.shape[2], 2 * x.shape[2], 1]
    mean, deviation = mean_and_deviation(x, used)
    steps = epochs * math.ceil(0.75 * x.shape[1] / _MINIBATCH)
    rows = cycle_through(used, x.shape[1]).gather(
        1, (uniform(key, steps * _MINIBATCH) * used.sum(1, keepdim=True)).long()
    )
    batches = take(torch.cat([(x - mean) / deviation, label.unsqueeze(2)], 2), rows).split(
        _MINIBATCH, 1
    )

    def forward(weights: Tensor, z: Tensor, norm_from: Tensor | None = None) -> Tensor:
        (matrix, shift), (readout, bias) = layers_of(weights, widths)
        hidden = z @ matrix
        variance, centre = torch.var_mean(
            hidden if norm_from is None else norm_from @ matrix, 1, correction=0, keepdim=True
        )
        hidden = torch.addcmul(shift, hidden - centre, (variance + 1e-5).rsqrt()).relu()
        return torch.baddbmm(bias, hidden, readout).sigmoid().squeeze(2)

    def loss(weights: Tensor, step: int) -> Tensor:
        batch = batches[step].clone()
        return (forward(weights, batch[..., :-1]) - batch[..., -1]).square().sum()

    weights = train_by_adam(initial_weights(fork(key, "weights"), widths), loss, steps, 0.01)
    training = (take(x, cycle_through(used, x.shape[1])) - mean) / deviation
    return lambda x: forward(weights, (x - mean) / deviation, training)


class CSEA(Algorithm):
    """A network learns which designs the references do not dominate, and screens the offspring.

    The original evaluates however many offspring score over 0.9, or one at random if it does not
    trust the network. Runs in a batch keep in step, so we take the best-scored `batch_size`, or as
    many at random.
    """

    kind: ClassVar[str] = "csea"
    handles_constraints: ClassVar[bool] = False
    fewest_objectives: ClassVar[int] = 2

    variation: NSGA2 = NSGA2(crossover_eta=15, mutation_eta=5)
    references: Count = 6
    predictions: Count = 3000
    epochs: Count = 100
    initial: Count | None = None

    def default_batch(self, task: Task) -> int:
        """One design per reference."""
        return self.references

    def initial_design(self, task: Task, key: Key) -> Designs:
        """A Latin hypercube."""
        return latin_hypercube(
            key, initial_size(task, self.initial, min(11 * task.variables - 1, 109)), task.variables
        )

    def propose(
        self, task: Task, state: State, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, State]:
        """Label, train, judge the network on a held-out quarter, and breed by its scores."""
        evaluated = Scored.of(archive)
        population = evaluated.take(
            radar_selection(evaluated, min(archive.size, self.variation.size(task)))
        )
        size = population.x.shape[1]
        references = population.take(radar_selection(population, min(size, self.references)))
        label = (population.f.unsqueeze(2) <= references.f.unsqueeze(1)).any(3).all(2)
        held_out = place_in_group(label.long(), 2, uniform(fork(key, "split"), size)) % 4 == 3
        classify = train_classifier(
            population.x,
            label.double(),
            population.valid & ~held_out,
            self.epochs,
            fork(key, "train"),
        )

        miss, tested = (classify(population.x) - label.double()).abs(), held_out & population.valid
        miss_good, miss_bad = (
            (miss * group).sum(1) / group.sum(1) for group in (tested & label, tested & ~label)
        )
        share = label.double().mean(1)
        bar = 0.5 * share.minimum(1 - share)
        trusted = (miss_good < 0.4) | ((miss_bad < bar) & (miss_good < 1 - bar))
        inverted = ~trusted & (miss_bad > 1 - bar)
        sign = (inverted.double() - trusted.double()).unsqueeze(1)

        def breed(parents: Designs, children: int, key: Key) -> Designs:
            pool = torch.cat([parents, references.x], 1)
            pairs = take(
                pool,
                torch.arange(children + children % 2, device=key.device).expand(len(key), -1)
                % pool.shape[1],
            )
            x = mate(key, pairs, *self.variation.operators(pairs))
            return task.space.snap(task.space.mutate(x, key))

        def best(x: Designs, number: int) -> Designs:
            return take(x, stable_order(dense_rank(sign * classify(x)), x.shape[1])[:, :number])

        def step(state: tuple[Designs, Key]) -> tuple[Designs, Key]:
            return best(breed(state[0], 2 * kept, state[1]), kept), fork(state[1], "next")

        kept = references.x.shape[1]
        first = breed(population.x, max(size + kept, count), fork(key, "first"))
        leaders, last_key = iterate(
            step, (best(first, kept), fork(key, "search")), self.predictions // (2 * kept), True
        )[0]
        screened = best(breed(leaders, 2 * max(kept, count), last_key), count)
        drawn = take(first, dense_rank(uniform(fork(key, "draw"), first.shape[1]))[:, :count])
        x = torch.where(sign.unsqueeze(2) != 0, screened, drawn)
        return explore_instead(x, task.repeats(x, archive.x), archive, key), state
