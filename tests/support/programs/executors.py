"""What the Paddle programs share. `static` is `paddle.static` or `paddle.fluid`."""

from contextlib import contextmanager

import numpy as np

from tests.support.recordings import numbers


@contextmanager
def emptied(static, names):
    guards = static.program_guard(static.Program(), static.Program()), names.guard()
    with guards[0], guards[1], static.scope_guard(static.Scope()):
        yield


def started(static):
    """An executor, with the same numbers in each parameter that learns."""
    executor = static.Executor(static.cpu_places(1)[0])
    executor.run(static.default_startup_program())
    for seed, x in enumerate(parameters(static)):
        values = stored(static, x.name)
        if x.trainable:
            fixed = numbers(*values.shape, dtype=values.dtype, seed=seed) * 0.3
            static.global_scope().find_var(x.name).get_tensor().set(fixed, executor.place)
    return executor


def parameters(static):
    return static.default_main_program().all_parameters()


def stored(static, name):
    return np.array(static.global_scope().find_var(name).get_tensor())


def tried(static, build, *arrays):
    """The result, and the gradients of its weighted sum, without the first size known."""
    arrays = [numbers(*a, seed=at) if isinstance(a, tuple) else a for at, a in enumerate(arrays)]
    with static.program_guard(static.Program(), static.Program()):
        xs = [
            static.data(f"x{at}", [-1, *a.shape[1:]] if a.ndim > 1 else a.shape, a.dtype.name)
            for at, a in enumerate(arrays)
        ]
        xs[0].stop_gradient = False
        y, feed = build(*xs), {x.name: arrays[at] for at, x in enumerate(xs)}
        executor = started(static)
        shape = [max(size, -1) for size in y.shape]  # Paddle 1.8 multiplies unknown sizes too
        (value,) = executor.run(feed=feed, fetch_list=[y])
        if value.dtype.kind != "f" or y.stop_gradient:
            return [shape, value]
        feed["seed"] = numbers(*value.shape, dtype=value.dtype, seed=9)
        weighted = y * static.data("seed", value.shape, value.dtype.name)
        learned = [x for x in parameters(static) if x.trainable]
        slopes = static.gradients([weighted], [xs[0], *learned])
        return [shape, value, executor.run(feed=feed, fetch_list=slopes)]
