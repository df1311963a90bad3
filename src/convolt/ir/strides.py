"""Arithmetic on strides, which folded constants and the backends' buffers share."""

from convolt.arrays import Shape


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides that show the same elements in a new shape, or None if that needs a copy.

    The array is not empty. An axis of one element gets the stride 0.
    """
    runs: list[tuple[int, int]] = []  # the length and the stride of evenly spaced elements
    for size, stride in zip(shape, strides, strict=True):
        continues_run = runs and runs[-1][1] == size * stride
        if continues_run:
            runs[-1] = runs[-1][0] * size, stride
        elif size > 1:
            runs.append((size, stride))

    new_strides = []
    remaining, stride = 1, 0  # of the run that is being cut into axes
    for size in reversed(new_shape):
        if size == 1:
            new_strides.append(0)
            continue
        if remaining == 1:
            remaining, stride = runs.pop()
        if remaining % size:
            return None
        new_strides.append(stride)
        remaining, stride = remaining // size, stride * size
    return tuple(reversed(new_strides))
