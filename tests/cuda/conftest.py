"""A stand-in for a CUDA device, so that the branches that a card takes run without one.

Values stay on the CPU, and their storage is labelled. It raises where a card would: on mixed devices,
on NumPy's view of a card's tensor, and on a read, a copy from the host or an LU during a capture.
"""

import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from surrogpu.backend import devices, replay
from surrogpu.ops import directions

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
LABELS = {
    Tensor.device.__get__: (CUDA, CPU),
    Tensor.is_cuda.__get__: (True, False),
    Tensor.is_cpu.__get__: (False, True),
}
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__"}
UNCAPTURABLE = (
    "nonzero",
    "unique",
    "masked_select",
    "bincount",
    "equal",
    "linalg_solve_ex",
    "linalg_lu",
    "linalg_inv",
    "cholesky",
)
PRODUCTS = {"matmul", "__matmul__", "bmm", "mm", "baddbmm", "baddbmm_", "einsum"}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def holder(tensor):
    """A sparse tensor has no storage of its own."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def on_card(tensor):
    return hasattr(holder(tensor), "on_card")


def labelled(tree):
    for tensor in tensors(tree):
        holder(tensor).on_card = True
    return tree


class StandIn(TorchFunctionMode):
    """`calls` counts the functions that worked on the card, and `captures` holds each one's (pool, mode)."""

    def __init__(self):
        super().__init__()
        self.calls, self.captures, self.is_capturing = Counter(), [], False

    def refuse_in_capture(self, what):
        if self.is_capturing:
            raise RuntimeError(f"{what} is not permitted when stream is capturing")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if function in LABELS:
            return LABELS[function][not on_card(args[0])]
        if name == "_parse_to":
            device, *rest = function(*args, **kwargs)
            return CUDA if any(map(on_card, tensors((args, kwargs)))) else device, *rest
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.moved(name, *args, **kwargs)
        given = tensors((args, kwargs))
        here, wanted = [tensor for tensor in given if on_card(tensor)], kwargs.get("device")
        if wanted is not None and name in ("tensor", "as_tensor", "new_tensor"):
            return self.placed(
                function(*args, **kwargs | {"device": CPU}), here, torch.device(wanted)
            )
        if wanted is not None:
            result = function(*args, **kwargs | {"device": CPU})
            return labelled(result) if torch.device(wanted).type == "cuda" else result
        if not here or name in ("__set__", "_has_compatible_shallow_copy_type"):
            return function(*args, **kwargs)
        self.check(name, args, given, here)
        result = function(*args, **kwargs)
        return result if name == "copy_" else labelled(result)

    def check(self, name, args, given, here):
        self.calls[name] += 1
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in READS or name.startswith(UNCAPTURABLE) or name == "new_tensor":
            self.refuse_in_capture(name)
        if name in PRODUCTS and here[0].dtype == torch.float32:
            self.calls["tf32"] += torch.backends.cuda.matmul.fp32_precision == "tf32"
        strangers = [tensor for tensor in given if tensor.ndim and not on_card(tensor)]
        if name in ("__getitem__", "__setitem__"):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(
                isinstance(part, list) or getattr(part, "dtype", None) == torch.bool
                for part in index
            ):
                self.refuse_in_capture("indexing by a list or a mask")
            # Indices may come from the host, and so may what is assigned to a plain slice.
            excused = tensors(index) or tensors(args[2:])
            if not on_card(args[0]) and tensors(index):
                raise RuntimeError("indices should be on the CPU, as the indexed tensor is")
        else:
            excused = strangers if name in ("copy_", "expand_as", "view_as") else []
        if strangers:
            self.refuse_in_capture("a copy from the host")
        if {*map(id, strangers)} - {*map(id, excused)}:
            raise RuntimeError(
                f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu"
            )

    def moved(self, name, tensor, *args, copy=False, **kwargs):
        device, dtype, *_ = (
            torch._C._nn._parse_to(*args, **kwargs)
            if name in ("to", "type_as")
            else (torch.device(name), None)
        )
        device = (
            CUDA
            if any(map(on_card, tensors(args)))
            else device or (CUDA if on_card(tensor) else CPU)
        )
        return self.placed(tensor.to(dtype or tensor.dtype, copy=copy), on_card(tensor), device)

    def placed(self, tensor, was_on_card, device):
        if bool(was_on_card) != (device.type == "cuda"):
            self.refuse_in_capture("a copy between host and device")
            tensor = tensor.clone()
        return labelled(tensor) if device.type == "cuda" else tensor


class Graph(TorchDispatchMode):
    """Like a card's, it does nothing while it is captured, and replays on the very same memory."""

    def __init__(self, card):
        super().__init__()
        self.card, self.steps, self.undo = card, [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation._schema.is_mutable:
            self.undo += [
                (tensor, tensor.clone()) for tensor in tensors(kwargs.get("out", args[0]))
            ]
        result = operation(*args, **kwargs)
        self.steps.append((operation, args, kwargs, result))
        return result

    def capture_begin(self, pool=None, capture_error_mode="global"):
        assert pool is None or pool.graphs, (
            "a pool can be shared only while one of its graphs lives"
        )
        self.own_pool = pool or SimpleNamespace(graphs=weakref.WeakSet())
        self.own_pool.graphs.add(self)
        self.card.captures.append((self.own_pool, capture_error_mode))
        self.card.is_capturing = True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        self.card.is_capturing = False
        with torch._C.DisableTorchFunction():
            for tensor, before in reversed(self.undo):
                tensor.copy_(before)

    def pool(self):
        return self.own_pool

    def replay(self):
        with torch._C.DisableTorchFunction():
            for operation, args, kwargs, kept in self.steps:
                for old, new in zip(
                    tensors(kept), tensors(operation(*args, **kwargs)), strict=True
                ):
                    if old.untyped_storage() is not new.untyped_storage():
                        old.copy_(new)


def forget_devices():
    for cached in [*vars(devices).values(), *vars(directions).values()]:
        getattr(cached, "cache_clear", lambda: None)()
    vars(replay._latest).clear()


@contextmanager
def standing_in():
    card = StandIn()
    stream = SimpleNamespace(wait_stream=lambda _: None, synchronize=lambda: None)
    fakes = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda _: "a stand-in",
        "get_device_properties": lambda _: SimpleNamespace(total_memory=80e9),
        "CUDAGraph": lambda: Graph(card),
        **dict.fromkeys(["Stream", "current_stream"], lambda: stream),
        **dict.fromkeys(["device", "stream"], lambda _: nullcontext()),
        **dict.fromkeys(
            ["get_rng_state", "set_rng_state", "manual_seed", "manual_seed_all"], lambda *_: None
        ),
    }
    with pytest.MonkeyPatch.context() as patch, card:
        for name, fake in fakes.items():
            patch.setattr(torch.cuda, name, fake)
        forget_devices()
        try:
            yield card
        finally:
            forget_devices()


@pytest.fixture
def stand_in():
    with standing_in() as card:
        yield card


@pytest.fixture
def card():
    """A real one if there is any, which is then None, or else the stand-in."""
    with nullcontext() if torch.cuda.is_available() else standing_in() as card:
        yield card
