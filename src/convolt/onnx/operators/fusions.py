"""What ONNX Runtime's optimizer writes in place of standard operators, spelled out again."""

from collections.abc import Sequence

from convolt.arguments import one_of
from convolt.ir.node import Node
from convolt.ir.ops.activations import tanh_gelu
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.matrix import matmul, matrix_transpose
from convolt.ir.ops.views import transpose
from convolt.onnx.operators.layers import convolve, gemm
from convolt.onnx.operators.normalization import layer_norm
from convolt.onnx.operators.registry import TRANSLATORS, translates
from convolt.onnx.operators.windows import Sizes

# Each activation that is fused, with its attributes in the order in which a fusion lists them.
_ACTIVATIONS = {
    **dict.fromkeys(
        ["Identity", "HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], ()
    ),
    **dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    **dict.fromkeys(["HardSigmoid", "ParametricSoftplus", "ScaledTanh"], ("alpha", "beta")),
    "Clip": ("min", "max"),
    "Selu": ("alpha", "gamma"),
}


def _activated(x: Node, name: str, **parameters: float | None) -> Node:
    """Parameters that the activation does not take are left out, and so are those that are None."""
    given = {key: parameters[key] for key in _ACTIVATIONS[name] if parameters.get(key) is not None}
    result = TRANSLATORS[name].function(x, **given)
    assert isinstance(result, Node)
    return result


@translates("com.microsoft.FusedConv", is_layer=True)
def _fused_convolution(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    residual: Node | None = None,
    *,
    activation: str = "Identity",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    names = _ACTIVATIONS[one_of("activation", activation, _ACTIVATIONS)]
    sums = convolve(
        x, weight, bias, auto_pad=auto_pad, dilations=dilations, group=group,
        kernel_shape=kernel_shape, pads=pads, strides=strides,
    )  # fmt: skip
    parameters = dict(zip(names, activation_params, strict=False))
    return _activated(sums + residual if residual else sums, activation, **parameters)


@translates("com.microsoft.FusedGemm", is_layer=True)
def _fused_gemm(
    a: Node,
    b: Node,
    c: Node | None = None,
    *,
    activation: str = "Identity",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    one_of("activation", activation, _ACTIVATIONS)
    sums = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(
        sums, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma
    )


@translates("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul", is_layer=True)
def _fused_matmul(
    a: Node,
    b: Node,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Node:
    def operand(x: Node, is_transposed: int, has_rows_first: int) -> Node:
        if has_rows_first and x.rank > 2:
            x = transpose(x, (*range(1, x.rank - 1), 0, x.rank - 1))
        return matrix_transpose(x) if is_transposed and x.rank > 1 else x

    product = matmul(operand(a, transA, transBatchA), operand(b, transB, transBatchB))
    return product if alpha == 1 else product * alpha


translates("com.microsoft.Gelu")(lambda x: apply("gelu", x))
translates("com.microsoft.BiasGelu")(lambda x, bias: apply("gelu", x + bias))
translates("com.microsoft.FastGelu")(lambda x, bias=None: tanh_gelu(x + bias if bias else x))


@translates("com.microsoft.QuickGelu")
def _quick_gelu(x: Node, *, alpha: float = 1.702) -> Node:
    return x * apply("sigmoid", x if alpha == 1 else x * alpha)


@translates("com.microsoft.SkipLayerNormalization")
def _skip_layer_norm(
    x: Node,
    skip: Node,
    scale: Node,
    shift: Node | None = None,
    bias: Node | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Node]:
    total = (x + bias if bias else x) + skip
    return [*layer_norm(total, scale, shift, epsilon=epsilon), total]
