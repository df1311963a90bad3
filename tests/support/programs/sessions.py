"""What the TensorFlow programs share."""

from contextlib import contextmanager

import numpy as np

from tests.support.recordings import numbers


@contextmanager
def isolated(tf):
    tf.disable_v2_behavior()
    with tf.Graph().as_default(), tf.Session():
        yield


def run(tf, fetches, feeds=None):
    return tf.get_default_session().run(fetches, feeds)


def static(tensor):
    return tensor.shape.as_list() if tensor.shape.ndims is not None else None


def described(tensor):
    return tensor.name, tensor.dtype.name, static(tensor)


def names(items):
    return [item.name for item in items]


def fixed(tf, seed=0, scale=0.3):
    """An initializer that gives the same numbers in both frameworks."""
    return lambda shape, dtype=None, partition_info=None: tf.constant(
        numbers(*map(int, shape), seed=seed) * scale
    )


def tried(tf, build, *arrays):
    """The result and its gradients, with all sizes known and then without the first."""
    arrays = [numbers(*a, seed=at) if isinstance(a, tuple) else a for at, a in enumerate(arrays)]
    found = []
    for hides in (False, True):
        shapes = [a.shape for a in arrays]
        shapes[0] = (None, *shapes[0][1:]) if hides else shapes[0]
        xs = [tf.placeholder(a.dtype, shape) for a, shape in zip(arrays, shapes, strict=True)]
        y, feeds = build(*xs), dict(zip(xs, arrays, strict=True))
        found += [static(y), value := np.asarray(run(tf, y, feeds))]
        if y.dtype.is_floating and hides:
            seed = numbers(*value.shape, dtype=value.dtype, seed=9)
            slopes = tf.gradients(y, xs, seed)
            found += [g if g is None else run(tf, tf.convert_to_tensor(g), feeds) for g in slopes]
    return found
