"""Small graphs for tests, and a way to evaluate them with no pass across ops."""

import numpy as np

from convolt.backends.cpu import compiler
from convolt.ir.node import constant
from convolt.ir.ops.convolution import Conv
from convolt.ir.ops.identity import Identity
from convolt.ir.walk import walk
from convolt.ir.windows import Window
from tests.support import reference


def weights(*shape, seed=0):
    scale = np.float32(np.prod(shape[1:]) ** -0.5)
    return constant(reference.normal(*shape, seed=seed) * scale)


def conv(x, filters, taps=3, stride=1, groups=1, seed=0):
    weight = weights(filters, x.size(1) // groups, taps, taps, seed=seed)
    return Conv(Window((stride, stride), "same"), groups).of(x, weight, weights(filters, seed=seed))


def _alone(node):
    return compiler.evaluate(node) if node.value is None else node.value


def evaluate(outputs, feeds):
    """Op by op, each into a new dense array."""
    values = dict(feeds)
    for x in walk(outputs, lambda x: x in feeds or x.value is not None):
        if x not in values:
            values[x] = x.value
        if values[x] is None:
            inputs = [values[source] for source in x.inputs]
            if isinstance(x.op, Identity):
                values[x] = inputs[0]
            elif type(x.op) is Conv and len(inputs) == 3 and x.op.activation[0] == "none":
                stride, padding, dilation = x.op.window
                options = {"stride": stride, "padding": padding, "dilation": dilation}
                values[x] = reference.conv2d(*inputs, groups=x.op.groups, **options).astype(x.dtype)
            else:
                values[x] = _alone(x.op(*map(constant, inputs)))
    return [values[x] for x in outputs]
