"""A simulated GPU. It computes on the CPU, and refuses what CUDA or MPS would refuse.

Importing it registers the device for the whole process, so only a process of its own does.
"""

from contextlib import contextmanager

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

NAME, aten = "simulated", torch.ops.aten
RANDOM = torch.Generator()
# A GPU's tensor may be indexed by a CPU's.
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Backend(backend_registration._DummyBackendModule):
    def manual_seed_all(self, seed):
        RANDOM.manual_seed(seed + 1)

    def get_rng_state(self, device=None):
        return RANDOM.get_state()

    def set_rng_state(self, state, device=None):
        RANDOM.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
torch._C._set_only_lift_cpu_tensors(True)
torch.autograd.set_multithreading_enabled(False)
DEVICE = torch.device(NAME, 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, device=DEVICE, **layout
        )
        tensor.host = host
        return tensor

    def __repr__(self):
        return f"{self.host} on {NAME}"

    def tolist(self):
        return self.host.tolist()

    def __reduce_ex__(self, protocol):
        return self.host.detach().clone().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        twin = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        twin._is_param = isinstance(self, torch.nn.Parameter)
        return twin

    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return OnDevice(parts["host"])

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        return computed(operator, *arguments, **options or {})


def computed(operator, *arguments, **options):
    if operator is aten._assert_tensor_metadata.default:
        asked = options.get("device")
        assert asked is None or torch.device(asked).type == NAME, f"It should be on {asked}."
        return None
    require_supported(operator, arguments, options)
    leaves = (own for own in tree_leaves((arguments, options)) if isinstance(own, OnDevice))
    wrappers = {id(own.host): own for own in leaves}
    plain, named = tree_map(lambda own: getattr(own, "host", own), (arguments, options))
    stays = torch.device(named.get("device") or DEVICE).type == NAME
    if operator.overloadpacket is aten.copy_:
        stays = isinstance(arguments[0], OnDevice)
    if "device" in named:
        named["device"] = "cpu"
    with own_random_state(torch.Tag.nondeterministic_seeded in operator.tags):
        result = operator(*plain, **named)

    def wrapped(value):
        if not (stays and torch.is_tensor(value)):
            return value
        known = wrappers.get(id(value)) if operator._schema.is_mutable else None
        return known if known is not None and known.shape == value.shape else OnDevice(value)

    result = tree_map(wrapped, result)
    if torch.Tag.inplace_view in operator.tags:
        return return_and_correct_aliasing(operator, arguments, options, result)
    return result


def require_supported(operator, arguments, options):
    packet, first = operator.overloadpacket, arguments[0]
    compared = arguments
    if packet in TAKE_CPU_INDICES and isinstance(first, OnDevice):
        compared = first, *arguments[2:]
    strays = (own for own in tree_leaves((compared, options)) if type(own) is not OnDevice)
    if packet is not aten.copy_ and any(torch.is_tensor(own) and own.ndim for own in strays):
        raise RuntimeError(f"{operator} has tensors on two devices.")
    if options.get("generator") is not None:
        raise RuntimeError(f"{operator} has a generator of the CPU.")
    if packet is aten._adaptive_avg_pool2d and first.shape[-1] % arguments[1][-1]:
        raise RuntimeError("MPS pools only to a side that divides the input's.")
    if packet is aten.grid_sampler_2d and arguments[2] == 2:
        raise RuntimeError("MPS has no bicubic sampling.")
    if packet is aten.native_batch_norm_backward and not arguments[1].is_contiguous():
        raise RuntimeError("On MPS, BatchNorm's gradient is wrong with channels last.")


@contextmanager
def own_random_state(is_random):
    if not is_random:
        yield
        return
    with torch.random.fork_rng([]):
        torch.set_rng_state(RANDOM.get_state())
        yield
        RANDOM.set_state(torch.get_rng_state())


# What has no tensor of the device to dispatch on comes here.
KERNELS, FALLBACKS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.start_step):
    KERNELS.impl(factory, lambda *a, _f=factory, **k: computed(_f, *a, **k), "PrivateUse1")
FALLBACKS.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


def find_device(setting):
    return (torch.device("cpu"), "the CPU") if setting == "cpu" else (DEVICE, "a simulated GPU")
