"""The naive float64 convolution that every path is compared with."""

import math

import numpy as np

# The promised error, as a share of the largest exact output.
TOLERANCE = {np.float16: 2e-3, np.float32: 3e-5, np.float64: 1e-12}
DTYPES = list(TOLERANCE)
LAYOUTS = ["NCHW", "NHWC"]


def _sigmoid(y):
    return np.exp(-np.logaddexp(0, -y))


ACTIVATIONS = {
    "relu": lambda y: np.maximum(y, 0),
    "relu6": lambda y: np.clip(y, 0, 6),
    "leaky_relu": lambda y, slope=0.01: np.where(y < 0, slope * y, y),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "swish": lambda y: y * _sigmoid(y),
    "hard_swish": lambda y: y * (np.clip(y + 3, 0, 6) / 6),
    "mish": lambda y: y * np.tanh(np.logaddexp(0, y)),
    "gelu": lambda y: y * (np.vectorize(math.erfc, [float])(-y / math.sqrt(2)) / 2),
    "elu": lambda y, scale=1.0: np.where(y < 0, scale * np.expm1(np.minimum(y, 0)), y),
    "softplus": lambda y: np.logaddexp(0, y),
}


def _pair(value):
    return (value, value) if np.isscalar(value) else tuple(value)


def _places(sizes, taps, stride, padding, dilation):
    """Per axis, the input position of every tap and output. All padding is at the axis's size."""
    for axis, (size, step, gap) in enumerate(
        zip(sizes, _pair(stride), _pair(dilation), strict=True)
    ):
        spread = np.arange(taps[axis]) * gap
        if padding == "same":
            missing = max((math.ceil(size / step) - 1) * step + spread[-1] + 1 - size, 0)
            before, after = missing // 2, missing - missing // 2
        else:
            before, after = (0, 0) if padding == "valid" else _pair(_pair(padding)[axis])
        place = spread[:, None] + np.arange(-before, size + after - spread[-1], step)
        yield np.where((place >= 0) & (place < size), place, size)


@np.errstate(invalid="ignore")
def conv2d(
    x,
    weight,
    bias=None,
    *,
    stride=1,
    padding=0,
    dilation=1,
    groups=1,
    layout="NCHW",
    activation=None,
):
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    if layout == "NHWC":
        x = x.transpose(0, 3, 1, 2)
    filters, depth, *taps = weight.shape
    places = list(_places(x.shape[2:], taps, stride, padding, dilation))
    x = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)])  # the zero that all padding points at
    x = x.reshape(len(x), groups, depth, *x.shape[2:])
    weight = weight.reshape(groups, filters // groups, depth, *taps)
    size = places[0].shape[1], places[1].shape[1]
    y = np.zeros((len(x), groups, filters // groups, math.prod(size)))
    for i, j in np.ndindex(*taps):
        cells = x[..., places[0][i][:, None], places[1][j]]
        y += weight[..., i, j] @ cells.reshape(*cells.shape[:3], math.prod(size))
    y = y.reshape(len(x), filters, *size)
    if bias is not None:
        y += np.asarray(bias, np.float64).reshape(-1, 1, 1)
    if activation is not None:
        name, *parameters = (activation,) if isinstance(activation, str) else activation
        y = ACTIVATIONS[name](y, *parameters)
    return y.transpose(0, 2, 3, 1) if layout == "NHWC" else y


@np.errstate(invalid="ignore")
def conv2d_grad_input(grad, weight, shape, *, stride=1, padding=0, dilation=1, groups=1):
    """In NCHW. Each output's gradient goes back to the cells that the output read."""
    filters, depth, *taps = weight.shape
    rows, columns = _places(shape[2:], taps, stride, padding, dilation)
    weight = np.float64(weight).reshape(groups, filters // groups, depth, *taps)
    grad = np.float64(grad).reshape(len(grad), groups, filters // groups, *grad.shape[2:])
    x = np.zeros((len(grad), groups, depth, shape[2] + 1, shape[3] + 1))
    for i, j in np.ndindex(*taps):
        shares = np.einsum("ngfyx,gfc->ngcyx", grad, weight[..., i, j])
        x[..., rows[i][:, None], columns[j]] += shares
    return x[..., :-1, :-1].reshape(shape)


@np.errstate(invalid="ignore")
def conv2d_grad_weight(x, grad, shape, *, stride=1, padding=0, dilation=1, groups=1):
    """In NCHW. Each tap's gradient sums over all outputs."""
    filters, depth, *taps = shape
    rows, columns = _places(x.shape[2:], taps, stride, padding, dilation)
    x = np.pad(np.float64(x), [(0, 0), (0, 0), (0, 1), (0, 1)]).swapaxes(0, 1)
    grad = np.float64(grad).swapaxes(0, 1).reshape(groups, filters // groups, -1)
    weight = np.empty(shape)
    for i, j in np.ndindex(*taps):
        cells = x[..., rows[i][:, None], columns[j]].reshape(groups, depth, -1)
        weight[..., i, j] = (grad @ cells.swapaxes(1, 2)).reshape(filters, depth)
    return weight


def assert_close(got, want, dtype):
    assert got.shape == want.shape
    assert got.dtype == dtype
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    error = np.abs(got[finite] - want[finite]).max(initial=0)
    assert error <= TOLERANCE[got.dtype.type] * np.abs(want[finite]).max(initial=0)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def in_layout(x, layout):
    """An NCHW array as a C-contiguous one in the layout."""
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if layout == "NHWC" else x
