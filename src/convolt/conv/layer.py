"""The two ways to convolve: a plain call, and a layer that keeps its weights packed."""

import functools
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convolt import _core
from convolt.arguments import one_of, whole_numbers
from convolt.arrays import Array, DType, Shape, check_out, float_dtype, real_array
from convolt.backends.cpu.dense import DenseConvolution
from convolt.backends.cpu.memory import has_channels_last, retry_after_freeing
from convolt.conv.devices import gpu_call
from convolt.conv.explanation import Explanation
from convolt.conv.options import ActivationLike, PaddingLike, PairLike, parse_options
from convolt.conv.padding import padded, parse_padding_mode
from convolt.ir.geometry import Geometry, Options, check_parameters, resolve_geometry
from convolt.ir.precision import PRECISIONS, request
from convolt.lru import MAX_SHAPES, LruCache

# Version 1 had no number, and held the options as an instance of `Options`.
_PICKLE_VERSION = 3
# Packed weights can be several times the size of the weights. Most layers need one or two forms.
# The cache allows two more than this.
_SPARE_PACKINGS = 2
_NO_PADDING = (0, 0), (0, 0)

_Prepared = tuple[DenseConvolution, _core.PackedWeights]

_cached_geometry = functools.lru_cache(MAX_SHAPES)(resolve_geometry)


@functools.lru_cache(MAX_SHAPES)
def cached_convolution(
    shape: Shape,
    dtype: DType,
    weight_shape: Shape,
    options: Options,
    packs_each_call: bool,
    weights_last: bool,
) -> DenseConvolution:
    """Checks an input's shape and dtype, and chooses a kernel for it."""
    dtype = float_dtype("x", dtype)
    return DenseConvolution(
        resolve_geometry(shape, weight_shape, options),
        dtype,
        options.activation,
        options.algorithm,
        packs_each_call=packs_each_call,
        weights_last=weights_last,
    )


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
    padding_mode: str = "zeros",
    precision: str = "highest",
    out: Array | None = None,
) -> Array:
    """Cross-correlate a batch of images with a bank of filters, as PyTorch's `conv2d` does.

    Args:
        x: float16, float32 or float64 images, with their axes as `layout` says.
        weight: (filters, channels / groups, height, width) in both layouts. Cast to `x`'s dtype.
        bias: (filters,) or (filters, 1).
        stride: One number, or (rows, columns).
        padding: What is added around the image: one number, (rows, columns),
            ((top, bottom), (left, right)), "same" or "valid".
        dilation: The distance between taps: one number, or (rows, columns).
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCHW" or "NHWC", for `x` and the result.
        activation: "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "swish", "hard_swish",
            "mish", "gelu", "elu" or "softplus"; or ("leaky_relu", slope) or ("elu", scale).
        algorithm: "auto", "direct", "winograd" or "fft". For CUDA arrays of PyTorch or CuPy,
            "auto", "triton" or "cudnn".
        padding_mode: What the padding holds, as in PyTorch: "zeros", "reflect", "replicate" or
            "circular".
        precision: "high" lets a float32 layer run on 16-bit integers where that is faster. It is
            then off by at most 1e-3 of its largest output.
        out: Receives the result. It stays untouched if an argument is refused.

    Returns:
        `out`, or else a new C-contiguous array with the dtype and layout of `x`.

    Raises:
        ShapeError: The shapes do not fit each other or the options.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range, or the algorithm cannot serve this convolution.
    """
    options = parse_options(stride, padding, dilation, groups, layout, activation, algorithm)
    requested = algorithm if precision == "highest" else request(algorithm, precision)
    if gpu := gpu_call(algorithm, x=x, weight=weight, bias=bias, out=out):
        _require_zeros(padding_mode)
        x, weight, bias, out = gpu.stand_ins
        weight, _ = _checked_parameters(weight, bias, options.groups)
        return gpu.convolve(_checked_geometry(x, weight, out, options), options.activation)
    weight, bias = _checked_parameters(weight, bias, options.groups)
    x = np.asarray(x)
    if padding_mode != "zeros":
        x = _padded(x, weight, options, parse_padding_mode(padding_mode))
        options = options._replace(padding=_NO_PADDING)
    if requested != algorithm:
        options = options._replace(algorithm=requested)
    weights_last = has_channels_last(weight)
    convolution = cached_convolution(x.shape, x.dtype, weight.shape, options, True, weights_last)
    packed = convolution.pack(weight, bias)
    if out is None:
        return convolution.run(packed, x)
    return convolution.fill(packed, x, out, weight, bias)


class Conv2d:
    """A convolution with fixed weights, which it copies, and packs only once for each kernel.

    It serves any batch and image size, may be called from many threads at once, and can be pickled.

    Args:
        weight: (filters, channels / groups, height, width) in both layouts.
        bias: (filters,) or (filters, 1).
        stride: One number, or (rows, columns).
        padding: What is added around the image: one number, (rows, columns),
            ((top, bottom), (left, right)), "same" or "valid".
        dilation: The distance between taps: one number, or (rows, columns).
        groups: Splits channels and filters into this many independent convolutions.
        layout: "NCHW" or "NHWC", for inputs and results.
        activation: A name, ("leaky_relu", slope) or ("elu", scale), as for `conv2d`.
        algorithm: "auto", "direct", "winograd" or "fft". For CUDA weights, "auto", "triton" or
            "cudnn".
        padding_mode: What the padding holds, as in PyTorch: "zeros", "reflect", "replicate" or
            "circular".
        precision: "high" lets a float32 layer run on 16-bit integers where that is faster. It is
            then off by at most 1e-3 of its largest output.

    Raises:
        ShapeError: The weight, the bias and `groups` do not fit each other.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range.
    """

    _padding_mode = "zeros"  # pickles of version 1 have none
    _precision = "highest"  # nor have those of version 2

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
        padding_mode: str = "zeros",
        precision: str = "highest",
    ) -> None:
        self._options = parse_options(
            stride, padding, dilation, groups, layout, activation, algorithm
        )
        self._padding_mode = parse_padding_mode(padding_mode)
        self._precision = one_of("precision", precision, PRECISIONS)
        if gpu := gpu_call(algorithm, weight=weight, bias=bias):
            _require_zeros(padding_mode)
            weight, bias = gpu.stand_ins
        weight, bias = _checked_parameters(weight, bias, self._options.groups)
        self._on_gpu = gpu.keep_weights() if gpu else None
        self._weight = weight if gpu else retry_after_freeing(weight.copy)
        self._bias = None if gpu or bias is None else bias.copy()
        self._start_caches()

    def _start_caches(self) -> None:
        # Threads may race to fill these. At worst that repeats some work, so there is no lock.
        self._prepared: LruCache[_Prepared] = LruCache(MAX_SHAPES, shared_capacity=_SPARE_PACKINGS)
        self._packings: WeakValueDictionary[str, _core.PackedWeights] = WeakValueDictionary()
        # The last input's shape and dtype, and what serves them. It is quicker than a lookup.
        self._latest: tuple[Any, ...] = (None,) * 4

    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        """Convolve a batch of images.

        Args:
            x: float16, float32 or float64 images, in the layer's layout.
            out: Receives the result. It stays untouched if an argument is refused.

        Returns:
            `out`, or else a new C-contiguous array with the dtype and layout of `x`.

        Raises:
            ShapeError: `x` does not fit the weights, or `out` the result.
            TypeError: `x` or `out` has the wrong dtype.
            ValueError: The layer's algorithm cannot serve this input.
        """
        if self._on_gpu or type(x) is not np.ndarray:
            if (result := self._call_on_gpu(x, out)) is not None:
                return result
            x = np.asarray(x)
        if self._padding_mode != "zeros":
            x = _padded(x, self._weight, self._options, self._padding_mode)
        shape, dtype, convolution, packed = self._latest
        if x.shape != shape or x.dtype is not dtype:
            convolution, packed = self._prepare(x.shape, x.dtype)
        result = convolution.run(packed, x) if out is None else convolution.fill(packed, x, out)
        return result  # type: ignore[no-any-return]

    def explain(self, shape: Sequence[int], dtype: DTypeLike | None = None) -> Explanation:
        """Say how an input would be computed, without computing anything.

        Args:
            shape: The input's shape, in the layer's layout.
            dtype: The input's dtype. The default is that of the weights, or float32 if those are
                not floats.

        Returns:
            The chosen algorithm, with its reasons and its costs.

        Raises:
            ShapeError: The shape does not fit the weights.
            ValueError: The layer's algorithm cannot serve this input.
        """
        if dtype is None:
            dtype = self._weight.dtype if self._weight.dtype.kind == "f" else np.float32
        shape, dtype = whole_numbers("shape", shape), float_dtype("x", np.dtype(dtype))
        if self._padding_mode != "zeros":
            shape = resolve_geometry(shape, self._weight.shape, self._options).padded_shape
        if self._on_gpu is None:
            return Explanation.of(self._convolution(shape, dtype))
        from convolt.backends.cuda.call import describe

        geometry = resolve_geometry(shape, self._weight.shape, self._options)
        algorithm, kernel, tiling = describe(self._options.algorithm, geometry, dtype, self._on_gpu)
        output_shape, flops = geometry.output_shape, geometry.flops
        return Explanation(algorithm, kernel, "cuda", output_shape, flops, 0, 0, tiling, {})

    def __repr__(self) -> str:
        options = self._options
        name, parameter = options.activation
        activation = (name, parameter) if parameter else name
        shown = options._asdict() | {
            "padding": options.padding or "same",
            "activation": None if name == "none" else activation,
        }
        if self._padding_mode != "zeros":
            shown["padding_mode"] = self._padding_mode
        if self._precision != "highest":
            shown["precision"] = self._precision
        listed = ", ".join(f"{key}={value!r}" for key, value in shown.items())
        return f"Conv2d(weight of shape {self._weight.shape}, {listed})"

    def __getstate__(self) -> dict[str, Any]:
        # Kernels and packed weights belong to this machine's instruction set.
        caches = "_prepared", "_packings", "_latest"
        state = {name: value for name, value in vars(self).items() if name not in caches}
        return state | {"_options": tuple(self._options), "_version": _PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_version", 1)
        if version > _PICKLE_VERSION:
            raise ValueError(
                f"the layer was pickled in format version {version}, expected at most "
                f"{_PICKLE_VERSION}"
            )
        state.pop("_ready", None)  # an empty cache of version 1
        vars(self).update(state, _options=Options(*state["_options"]))
        self._start_caches()

    def _call_on_gpu(self, x: ArrayLike, out: Array | None) -> Array | None:
        """The result, or None if the call is the CPU's."""
        weights = self._on_gpu
        if weights and out is None and (result := weights.repeat(x)) is not None:
            return result  # type: ignore[no-any-return]
        weight = weights.weight if weights else self._weight
        gpu = gpu_call(self._options.algorithm, x=x, weight=weight, out=out)
        if gpu is None:
            return None
        x, _, out = gpu.stand_ins
        geometry = _checked_geometry(x, self._weight, out, self._options)
        return gpu.convolve(geometry, self._options.activation, weights)

    def _convolution(self, shape: Shape, dtype: DType) -> DenseConvolution:
        options = self._options._replace(
            algorithm=request(self._options.algorithm, self._precision)
        )
        if self._padding_mode != "zeros":  # the input has its padding by now
            options = options._replace(padding=_NO_PADDING)
        return cached_convolution(shape, dtype, self._weight.shape, options, False, False)

    def _prepare(self, shape: Shape, dtype: DType) -> _Prepared:
        prepared = self._prepared.get((shape, dtype))
        if prepared is None:
            convolution = self._convolution(shape, dtype)
            key = convolution.native.packing_key
            packed = self._packings.get(key)
            if packed is None:
                packed = self._packings[key] = convolution.pack(self._weight, self._bias)
            prepared = convolution, packed
            self._prepared.put((shape, dtype), prepared, shared={key: 1})
        self._latest = shape, dtype, *prepared
        return prepared


def _padded(x: Array, weight: Array, options: Options, padding_mode: str) -> Array:
    float_dtype("x", x.dtype)
    geometry = _cached_geometry(x.shape, weight.shape, options)
    return padded(x, (geometry.rows, geometry.columns), geometry.channels_last, padding_mode)


def _require_zeros(padding_mode: str) -> None:
    if padding_mode != "zeros":
        raise ValueError(f"padding_mode is {padding_mode!r}, expected 'zeros' on a GPU")


def _checked_geometry(x: Any, weight: Array, out: Array | None, options: Options) -> Geometry:
    """Checks the stand-ins of a call on the GPU, as the CPU would check its arrays."""
    dtype, geometry = float_dtype("x", x.dtype), _cached_geometry(x.shape, weight.shape, options)
    if out is not None:
        check_out(out, geometry.output_shape, dtype)
    return geometry


def _checked_parameters(
    weight: ArrayLike, bias: ArrayLike | None, groups: int
) -> tuple[Array, Array | None]:
    weight = real_array("weight", weight)
    bias = None if bias is None else real_array("bias", bias)
    check_parameters(weight.shape, None if bias is None else bias.shape, groups)
    return weight, bias
