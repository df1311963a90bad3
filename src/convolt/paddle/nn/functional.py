"""`paddle.nn.functional`"""

from typing import Any

from convolt.arguments import one_of
from convolt.compat.data_format import Layout
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.paddle import functions
from convolt.paddle.building import Name, apply, apply_call, random_key
from convolt.paddle.operations.elementwise import unary
from convolt.paddle.primitives import Call
from convolt.paddle.tensors import Tensor

__all__ = [
    "adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d", "batch_norm",
    "binary_cross_entropy_with_logits", "conv2d", "conv2d_transpose", "cross_entropy", "dropout",
    "elu", "gelu", "hardsigmoid", "hardswish", "interpolate", "l1_loss", "leaky_relu", "linear",
    "log_softmax", "max_pool2d", "mish", "mse_loss", "one_hot", "pad", "prelu", "relu", "relu6",
    "sigmoid", "silu", "softmax", "softmax_with_cross_entropy", "softplus", "square_error_cost",
    "swish", "tanh",
]  # fmt: skip


def relu(x: Tensor, name: Name = None) -> Tensor:
    return unary("relu", x, name)


def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: Name = None) -> Tensor:
    return apply("prelu", x, weight, name=name, axis=1 if data_format[1] == "C" else -1)


def relu6(x: Tensor, name: Name = None) -> Tensor:
    return unary("relu6", x, name)


def sigmoid(x: Tensor, name: Name = None) -> Tensor:
    return unary("sigmoid", x, name)


def tanh(x: Tensor, name: Name = None) -> Tensor:
    return unary("tanh", x, name)


def mish(x: Tensor, name: Name = None) -> Tensor:
    return unary("mish", x, name)


def softplus(x: Tensor, name: Name = None) -> Tensor:
    return unary("softplus", x, name)


def silu(x: Tensor, name: Name = None) -> Tensor:
    return unary("silu", x, name)


def swish(x: Tensor, name: Name = None) -> Tensor:
    return unary("silu", x, name)


def hardswish(x: Tensor, name: Name = None) -> Tensor:
    return unary("hard_swish", x, name)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: Name = None) -> Tensor:
    return unary("leaky_relu", x, name, alpha=negative_slope)


def elu(x: Tensor, alpha: float = 1.0, name: Name = None) -> Tensor:
    return unary("elu", x, name, alpha=alpha)


def gelu(x: Tensor, approximate: bool | str = False, name: Name = None) -> Tensor:
    return unary("gelu", x, name, approximate=approximate)


def hardsigmoid(x: Tensor, slope: float = 1 / 6, offset: float = 0.5, name: Name = None) -> Tensor:
    return unary("hard_sigmoid", x, name, slope=slope, offset=offset)


def softmax(x: Tensor, axis: int = -1, *, name: Name = None) -> Tensor:
    return unary("softmax", x, name, axis=axis)


def log_softmax(x: Tensor, axis: int = -1, *, name: Name = None) -> Tensor:
    return unary("log_softmax", x, name, axis=axis)


def _present(*tensors: Tensor | None) -> list[Tensor]:
    return [x for x in tensors if x is not None]


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    inputs = x, weight, *_present(bias)
    return apply("conv2d", *inputs, name=name, data_format=data_format, **geometry)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    geometry |= {"output_size": output_size, "output_padding": output_padding}
    inputs = x, weight, *_present(bias)
    return apply("conv2d_transpose", *inputs, name=name, data_format=data_format, **geometry)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: Name = None) -> Tensor:
    product = functions.matmul(x, weight, name=name)
    return product if bias is None else functions.add(product, bias, name)


def pooled(
    kind: str, x: Tensor, size: Any, stride: Any, padding: Any, ceil: bool, layout: str, name: Name
) -> Tensor:
    window = {"size": size, "stride": size if stride is None else stride, "padding": padding}
    return apply("pool2d", x, name=name, kind=kind, ceil=ceil, data_format=layout, **window)


def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    refuse_arguments("max_pool2d", return_mask=return_mask)
    return pooled("max", x, kernel_size, stride, padding, ceil_mode, data_format, name)


def avg_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: None = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    refuse_arguments("avg_pool2d", divisor_override=divisor_override)
    kind = "average" if exclusive else "padded_average"
    return pooled(kind, x, kernel_size, stride, padding, ceil_mode, data_format, name)


def adaptive_avg_pool2d(
    x: Tensor, output_size: Any, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    settings = {"size": output_size, "data_format": data_format}
    return apply("adaptive_pool2d", x, name=name, largest=False, **settings)


def adaptive_max_pool2d(
    x: Tensor, output_size: Any, *, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    settings = {"size": output_size, "data_format": data_format}
    return apply("adaptive_pool2d", x, name=name, largest=True, **settings)


def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    *,
    name: Name = None,
) -> Tensor:
    return apply(
        "resize",
        x,
        name=name,
        nearest=one_of("mode", mode.lower(), ("nearest", "bilinear")) == "nearest",
        size=size,
        scale=scale_factor,
        rescales=bool(recompute_scale_factor),
        corners=align_corners,
        centers=not align_mode,
        data_format=data_format or "NCHW",
    )


def pad(
    x: Tensor,
    pad: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    *,
    name: Name = None,
) -> Tensor:
    """Two numbers for each axis from the first, or an image's left, right, top and bottom."""
    widths: Any = list(zip(pad[::2], pad[1::2], strict=True))
    if len(widths) == 2 and x.ndim == 4:
        widths = Layout(data_format or "NCHW").outward([(0, 0), (0, 0), *widths[::-1]])
    return apply("pad", x, name=name, widths=widths, mode=mode, value=value)


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: Name = None,
) -> Tensor:
    formats = "NC", "NCL", "NCHW", "NLC", "NHWC"
    settings = {
        "axis": -1 if one_of("data_format", data_format, formats).endswith("C") else 1,
        "momentum": momentum,
        "epsilon": epsilon,
        "is_test": not training if use_global_stats is None else use_global_stats,
    }
    scale = functions.ones_like(running_mean) if weight is None else weight
    shift = functions.zeros_like(running_mean) if bias is None else bias
    running = [running_mean, running_var]
    call = Call.of("batch_norm", settings)
    return apply_call(call, [x, scale, shift, *running], name, [None, *running])[0]


def dropout(
    x: Tensor,
    p: float = 0.5,
    axis: None = None,
    training: bool = True,
    *,
    mode: str = "upscale_in_train",
    name: Name = None,
) -> Tensor:
    refuse_arguments("dropout", axis=axis)
    key, stream = random_key(x)
    return apply(
        "dropout", x, key, name=name, rate=p, mode=mode, stream=stream, is_test=not training
    )


def one_hot(x: Tensor, num_classes: int, name: Name = None) -> Tensor:
    return apply("one_hot", x, name=name, classes=num_classes)


def _reduced(each: Tensor, reduction: str) -> Tensor:
    if one_of("reduction", reduction, ("mean", "sum", "none")) == "none":
        return each
    return functions.mean(each) if reduction == "mean" else functions.sum(each)


def targets(x: Tensor, label: Tensor, soft_label: bool, axis: int, ignore_index: int) -> Tensor:
    return label if soft_label else apply("targets", x, label, axis=axis, ignored=ignore_index)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """It is always computed in the stable way."""
    wanted = targets(logits, label, soft_label, axis, ignore_index)
    each = apply("entropy", log_softmax(logits, axis), wanted, axis=axis, of_logarithms=True)
    return (each, softmax(logits, axis)) if return_softmax else each


def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: Name = None,
) -> Tensor:
    refuse_arguments("cross_entropy", weight=weight)
    is_soft = soft_label or (label_smoothing > 0 and label.sizes == input.sizes)
    wanted = targets(input, label, is_soft, axis, ignore_index)
    if label_smoothing:
        wanted = wanted * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    scores = log_softmax(input, axis) if use_softmax else input
    each = apply("entropy", scores, wanted, name=name, axis=axis, of_logarithms=use_softmax)
    if reduction == "mean" and not is_soft:  # over the labels that are not ignored
        return functions.divide(functions.sum(each), functions.maximum(functions.sum(wanted), 1))
    return _reduced(each if label.ndim == each.ndim else functions.squeeze(each, axis), reduction)


def binary_cross_entropy_with_logits(
    logit: Tensor, label: Tensor, *, reduction: str = "mean", name: Name = None
) -> Tensor:
    return _reduced(apply("sigmoid_entropy", logit, label, name=name, ignored=-100), reduction)


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    return functions.square(input - label)


def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None) -> Tensor:
    return _reduced(square_error_cost(input, label), reduction)


def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None) -> Tensor:
    return _reduced(abs(input - label), reduction)


def accuracy(
    input: Tensor, label: Tensor, k: int = 1, correct: None = None, total: None = None
) -> Tensor:
    refuse_arguments("accuracy", correct=correct, total=total)
    return apply("accuracy", input, label, k=k).detach()


__getattr__ = refuse_other_names(__name__)
