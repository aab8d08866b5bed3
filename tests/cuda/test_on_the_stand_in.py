"""What only the stand-in can show: which calls a card would get."""

import pytest
import torch

import surrogpu
from surrogpu import algorithms, ops, optimize, problems
from surrogpu.algorithms import Direct
from surrogpu.backend import replay
from surrogpu.errors import UsageError
from surrogpu.study import placement
from surrogpu.study.job import Job, Options

ZDT1 = problems.get("zdt1", variables=4)


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda x: x + torch.ones(3), "same device"),
        (lambda x: torch.ones(3)[x.long()], "indices should be"),
        (lambda x: x.numpy(), "can't convert"),
        (lambda x: replay.iterate(lambda s: s * float(s.sum()), x, 20, True), "not permitted"),
        (
            lambda x: replay.iterate(lambda s: s + torch.ones(3).cuda(), x, 20, True),
            "not permitted",
        ),
        (
            lambda x: replay.iterate(lambda s: torch.linalg.solve_ex(s.diag(), s)[0], x, 20, True),
            "not permitted",
        ),
    ],
)
def test_it_refuses_what_a_card_would(stand_in, misuse, complaint):
    with pytest.raises((RuntimeError, TypeError), match=complaint):
        misuse(torch.ones(3, device="cuda"))


def test_its_graphs_keep_the_numbers_that_they_were_captured_with(stand_in):
    steps = iter(range(1, 99))
    (total,) = replay.iterate(lambda x: x + next(steps), torch.zeros(1, device="cuda"), 20, True)
    assert total.item() == 1 + 19 * 2


def test_searches_share_one_pool_and_let_other_threads_use_the_card(stand_in, quick):
    optimize(ZDT1, quick("tr_nsga2", generations=10), budget=30, device="cuda")
    pools, modes = zip(*stand_in.captures, strict=True)
    assert len(pools) == 8
    assert all(pool is pools[0] for pool in pools)
    assert set(modes) == {"thread_local"}


@pytest.mark.parametrize("name", ["auto", "gs_asm", "krvea"])
def test_no_fit_goes_to_the_solvers_that_wait_for_the_device(stand_in, quick, name):
    optimize(ZDT1, quick(name), budget=18, runs=2, device="cuda")
    assert stand_in.calls["linalg_solve_triangular"]
    assert not {"cholesky_solve", "cholesky_inverse"} & set(stand_in.calls)


@pytest.mark.parametrize("by", ["function", "attribute"])
def test_a_users_tf32_stays_out_of_our_products_and_is_left_on(stand_in, quick, by):
    matmul = torch.backends.cuda.matmul
    torch.set_float32_matmul_precision("high") if by == "function" else setattr(
        matmul, "fp32_precision", "tf32"
    )
    try:
        optimize(ZDT1, quick("svr_nsga2"), budget=40, device="cuda")
        x = ops.uniform(ops.run_keys(0, 1, device="cuda"), 20, 3)
        surrogpu.surrogates.SVR().fit(x, x)
        assert (stand_in.calls["tf32"], bool(stand_in.calls["bmm"]), matmul.fp32_precision) == (
            0,
            True,
            "tf32",
        )
        x.float() @ x.float().mT
        assert stand_in.calls["tf32"] == 1
        assert by != "function" or torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_running_out_of_memory_stops_with_advice_and_never_changes_the_bits(stand_in, monkeypatch):
    algorithm, propose = algorithms.get("nsga2", population=8), Direct.propose
    options = {"budget": 40, "runs": 9, "device": "cuda"}
    expected = optimize(ZDT1, algorithm, **options)

    def cramped(self, task, state, archive, count, key):
        if archive.size > 20:
            raise torch.OutOfMemoryError
        return propose(self, task, state, archive, count, key)

    with monkeypatch.context() as patch:
        patch.setattr(Direct, "propose", cramped)
        with pytest.raises(torch.OutOfMemoryError, match="memory="):
            optimize(ZDT1, algorithm, directory="out", **options)
    assert surrogpu.load("out").x.shape[1] == 24
    resumed = optimize(ZDT1, algorithm, directory="out", **options)
    assert (resumed.manifest["chunk"], torch.equal(resumed.x, expected.x)) == (9, True)
    smaller = optimize(ZDT1, algorithm, directory="out", memory=1.0008, **options | {"budget": 48})
    assert smaller.manifest["chunk"] < 3
    assert torch.equal(smaller.x[:, :40], expected.x)


@pytest.mark.parametrize(
    ("name", "budget", "runs", "cores", "device"),
    [
        *((name, 500, 1, 2, "cpu") for name in ("nsga2", "svr_nsga2", "tr_nsga2", "auto")),
        ("svr_nsga2", 5000, 11, 2, "cpu"),
        ("nsga2", 500, 1024, 2, "cpu"),
        ("qlognehvi", 500, 1024, 2, "cpu"),
        ("tr_nsga2", 500, 64, 64, "cpu"),
        ("tr_nsga2", 500, 64, 2, "cuda"),
        ("tr_nsga2", 500, 1024, 16, "cuda"),
        ("auto", 500, 256, 16, "cuda"),
        ("nsga2", 15_000, 4096, 16, "cuda"),
    ],
)
def test_auto_takes_the_card_only_with_enough_work_for_each_launch(
    stand_in, monkeypatch, name, budget, runs, cores, device
):
    monkeypatch.setattr(placement, "granted_memory", lambda _: 256e9)
    job = Job.plan(problems.get("zdt1"), name, Options(budget=budget, runs=runs, cores=cores))
    assert job.device.type == device


def test_a_card_that_is_not_there_is_refused(stand_in):
    with pytest.raises(UsageError, match="sees 1 CUDA devices"):
        optimize(ZDT1, budget=5, device="cuda:1")
