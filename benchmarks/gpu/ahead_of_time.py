"""Compile every compiled region for an H100 without a card. It needs a CUDA build of torch.

Small jobs on the CPU give each region's real arguments. Inductor then writes its Triton kernels for
fake CUDA tensors of those shapes, and Triton compiles them to sm_90 code. Nothing is run or timed.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton
from torch._dynamo.exc import BackendCompilerFailed
from torch._inductor.compile_fx import compile_fx
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch._inductor.utils import fresh_cache
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only
from triton.backends.compiler import GPUTarget

from surrogpu import algorithms, optimize, problems
from surrogpu.backend import devices, fusion

JOBS = [
    ("nsga2", "tnk", {}),
    ("moead", "dtlz2", {}),
    ("svr_nsga2", "zdt1", {}),
    ("m1_2", "c2dtlz2", {"generations": 2}),
    ("m1_2", "zdt1", {"generations": 2, "surrogate": "kriging"}),
]
H100 = SimpleNamespace(
    name="NVIDIA H100",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 * 2**30,
    L2_cache_size=50 * 2**20,
)
# What torch.cuda's functions return.
ANSWERS = {
    "is_available": True,
    "is_bf16_supported": True,
    "device_count": 1,
    "_get_device_properties": H100,
    "get_rng_state": torch.zeros(1),
    **dict.fromkeys(["current_device", "_exchange_device", "_maybe_exchange_device"], 0),
    **dict.fromkeys(["_lazy_init", "set_device", "set_rng_state", "synchronize"]),
}


class _Compiled(Exception):  # noqa: N818
    """Leaves the call before anything would run."""


def calls(runs: int) -> dict[Callable, dict[int, tuple]]:
    """Each region's arguments, at its first call in each job."""
    found: dict[Callable, dict[int, tuple]] = {}

    def noting(region: Callable) -> Callable:
        return lambda *given: found.setdefault(region, {}).setdefault(job, given) and region(*given)

    with (
        patch.object(devices, "on_host", lambda _: False),
        patch.object(devices, "HOST_BLOCK", devices.DEVICE_BLOCK),
        patch.object(fusion, "_compiled", noting),
    ):
        for job in range(len(JOBS)):
            name, problem, settings = JOBS[job]
            options = {"budget": 220, "runs": runs, "device": "cpu", "cores": 1, "compile": True}
            optimize(problems.get(problem), algorithms.get(name, **settings), **options)
    return {region: found.get(region, {}) for region in fusion.REGIONS}


@contextmanager
def without_a_card(binaries: list[bytes]) -> Iterator[None]:
    """State the device's properties, and keep each kernel's binary in place of loading it."""

    def keep(tuner: Any) -> None:
        binaries.extend(result.kernel.asm["cubin"] for result in tuner.compile_results)

    torch._C._ensureCUDADeviceGuardSet()
    driver = SimpleNamespace(get_current_target=lambda: GPUTarget("cuda", 90, 32))
    patches = [
        *(
            patch.object(torch.cuda, n, lambda *_, a=a, **__: a, create=True)
            for n, a in ANSWERS.items()
        ),
        patch.object(triton.runtime.driver, "_active", driver),
        fresh_cache(),
        patch.object(CachingAutotuner, "_make_launchers", keep),
        patch("torch._inductor.runtime.triton_helpers.set_driver_to_gpu"),
        # These make real CUDA tensors, as does the folding of constants below.
        patch("torch._subclasses.fake_tensor.init_gpu_context"),
        patch("torch._inductor.fx_passes.joint_graph.lazy_init"),
        torch._inductor.config.patch(
            compile_threads=1,
            joint_graph_constant_folding=False,
            fx_graph_cache=False,
            use_static_cuda_launcher=False,
        ),
    ]
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        yield


def compile_for_sm90(region: Callable, arguments: tuple) -> list[bytes]:
    """The binaries of its kernels."""

    def backend(graph: torch.fx.GraphModule, inputs: list) -> Callable:
        compile_fx(graph, inputs)
        raise _Compiled

    def fake(real: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(real.shape, real.stride(), dtype=real.dtype, device="cuda")

    binaries: list[bytes] = []
    torch.compiler.reset()
    with without_a_card(binaries), torch.inference_mode():
        with FakeTensorMode():
            fakes = tree_map_only(torch.Tensor, fake, arguments)
        try:
            torch.compile(region, dynamic=True, fullgraph=True, backend=backend)(*fakes)
        except BackendCompilerFailed as error:
            if not isinstance(error.inner_exception, _Compiled):
                raise
    return binaries


def main() -> None:
    """Its status is 1 if a region fails, or if no job reaches one."""
    print(
        f"torch {torch.__version__}, Triton {triton.__version__}; binaries for sm_90 at each call"
    )
    failed = False
    for runs in (1, 37):
        for region, by_job in calls(runs).items():
            try:
                counts: Any = [len(compile_for_sm90(region, given)) for given in by_job.values()]
                failed |= not counts or not all(counts)
            except Exception as error:
                counts, failed = f"FAILED: {type(error).__name__}: {error}", True
            print(f"{region.__name__}, runs={runs}: {counts}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
