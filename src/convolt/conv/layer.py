"""The two ways to convolve: a plain call, and a layer that keeps its weights packed."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt import _core
from convolt.arguments import whole_numbers
from convolt.arrays import Array, DType, Shape, check_out, float_dtype, real_array
from convolt.backends.cpu.memory import retry_after_freeing
from convolt.conv.devices import gpu_call
from convolt.conv.explanation import Explanation
from convolt.conv.options import ActivationLike, Options, PaddingLike, PairLike, parse_options
from convolt.conv.plan import MAX_PLANS, Plan, has_channels_last, shared_plan
from convolt.ir.geometry import Geometry, check_parameters, resolve_geometry

# Packed weights can be several times the size of the weights. Most layers need one or two forms.
_MAX_PACKINGS = 4

_shared_geometry = functools.lru_cache(MAX_PLANS)(resolve_geometry)


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    activation: ActivationLike = None,
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Cross-correlate a batch of images with a bank of filters.

    Args:
        x: float16, float32 or float64 images, with their axes as `layout` says.
        weight: (filters, channels / groups, height, width) in both layouts. Cast to `x`'s dtype.
        bias: (filters,) or (filters, 1).
        stride: One number, or (rows, columns).
        padding: Zeros around the image: one number, (rows, columns),
            ((top, bottom), (left, right)), "same" or "valid".
        dilation: The distance between taps: one number, or (rows, columns).
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCHW" or "NHWC", for `x` and the result.
        activation: "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "swish", "hard_swish",
            "mish", "gelu", "elu" or "softplus"; or ("leaky_relu", slope) or ("elu", scale).
        algorithm: "auto", "direct", "winograd" or "fft". For CUDA arrays of PyTorch or CuPy,
            "auto", "triton" or "cudnn".
        out: Receives the result. It stays untouched if an argument is refused.

    Returns:
        `out`, or else a new C-contiguous array with the dtype and layout of `x`.
    """
    options = parse_options(stride, padding, dilation, groups, layout, activation, algorithm)
    if gpu := gpu_call(algorithm, x=x, weight=weight, bias=bias, out=out):
        x, weight, bias, out = gpu.stand_ins
        weight, _ = _parameters(weight, bias, options.groups)
        return gpu.convolve(_checked(x, weight, out, options), options.activation)
    weight, bias = _parameters(weight, bias, options.groups)
    x = np.asarray(x)
    last = has_channels_last(weight)
    plan = shared_plan(
        x.shape, x.dtype, weight.shape, options, packs_each_call=True, weights_last=last
    )
    packed = plan.pack(weight, bias)
    return plan.run(packed, x) if out is None else plan.fill(packed, x, out, weight, bias)


class Conv2d:
    """A convolution with fixed weights, which it copies, and packs once per algorithm.

    It takes the arguments of `conv2d`, serves any batch and image size, and may be called from
    many threads at once.
    """

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: PairLike = 1,
        padding: PaddingLike = 0,
        dilation: PairLike = 1,
        groups: int = 1,
        layout: str = "NCHW",
        activation: ActivationLike = None,
        algorithm: str = "auto",
    ) -> None:
        self._options = parse_options(
            stride, padding, dilation, groups, layout, activation, algorithm
        )
        if gpu := gpu_call(algorithm, weight=weight, bias=bias):
            weight, bias = gpu.stand_ins
        weight, bias = _parameters(weight, bias, self._options.groups)
        self._on_gpu = gpu.keep_weights() if gpu else None
        self._weight = weight if gpu else retry_after_freeing(weight.copy)
        self._bias = None if gpu or bias is None else bias.copy()
        # Threads may race to fill these. At worst that repeats some work, so there is no lock.
        self._ready: dict[tuple[Shape, DType], tuple[Plan, _core.Packed]] = {}
        self._packings: dict[str, _core.Packed] = {}

    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        if self._on_gpu or type(x) is not np.ndarray:
            if self._on_gpu and out is None and (result := self._on_gpu.repeat(x)) is not None:
                return result  # type: ignore[no-any-return]
            weight = self._on_gpu.weight if self._on_gpu else self._weight
            if gpu := gpu_call(self._options.algorithm, x=x, weight=weight, out=out):
                assert self._on_gpu is not None
                x, _, out = gpu.stand_ins
                geometry = _checked(x, self._weight, out, self._options)
                return gpu.convolve(geometry, self._options.activation, self._on_gpu)
            x = np.asarray(x)
        plan, packed = self._ready.get((x.shape, x.dtype)) or self._prepare(x.shape, x.dtype)
        return plan.run(packed, x) if out is None else plan.fill(packed, x, out)

    def explain(self, shape: Sequence[int], dtype: DTypeLike | None = None) -> Explanation:
        """Say how an input of this shape would be computed, without computing anything.

        `dtype` defaults to that of the weights, or to float32 if those are not floats.
        """
        if dtype is None:
            dtype = self._weight.dtype if self._weight.dtype.kind == "f" else np.float32
        sizes, kind = whole_numbers("shape", shape), float_dtype("x", np.dtype(dtype))
        if self._on_gpu:
            from convolt.backends.cuda.call import explain

            geometry = resolve_geometry(sizes, self._weight.shape, self._options)
            return explain(self._options.algorithm, geometry, kind, self._on_gpu)
        return Explanation.of(self._plan(sizes, kind))

    def __repr__(self) -> str:
        options = self._options
        shown = options._asdict() | {"padding": options.padding or "same"}
        name, parameter = options.activation
        shown["activation"] = None if name == "none" else (name, parameter) if parameter else name
        listed = ", ".join(f"{key}={value!r}" for key, value in shown.items())
        return f"Conv2d(weight of shape {self._weight.shape}, {listed})"

    def __getstate__(self) -> dict[str, Any]:
        # Plans and packed weights belong to this machine's instruction set.
        return self.__dict__ | {"_ready": {}, "_packings": {}}

    def _plan(self, shape: Shape, dtype: DType) -> Plan:
        return shared_plan(shape, dtype, self._weight.shape, self._options, packs_each_call=False)

    def _prepare(self, shape: Shape, dtype: DType) -> tuple[Plan, _core.Packed]:
        plan = self._plan(shape, dtype)
        packed = self._packings.get(plan.native.packing)
        if packed is None:
            if len(self._packings) >= _MAX_PACKINGS:
                self._ready.clear()
                self._packings.clear()
            packed = self._packings[plan.native.packing] = plan.pack(self._weight, self._bias)
        if len(self._ready) >= MAX_PLANS:
            self._ready.clear()
        self._ready[shape, dtype] = plan, packed
        return plan, packed


def _checked(x: Any, weight: Array, out: Array | None, options: Options) -> Geometry:
    """What a plan checks, for the stand-ins of a call on the GPU."""
    dtype, geometry = float_dtype("x", x.dtype), _shared_geometry(x.shape, weight.shape, options)
    if out is not None:
        check_out(out, geometry.output_shape, dtype)
    return geometry


def _parameters(
    weight: ArrayLike, bias: ArrayLike | None, groups: int
) -> tuple[Array, Array | None]:
    weight = real_array("weight", weight)
    bias = None if bias is None else real_array("bias", bias)
    check_parameters(weight.shape, None if bias is None else bias.shape, groups)
    return weight, bias
