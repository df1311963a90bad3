"""What convolution and pooling share: a window that slides over the axes after N and C."""

from typing import NamedTuple

from convolt.arrays import Pair, Shape
from convolt.errors import ShapeError
from convolt.ir.geometry import Dimension, Geometry
from convolt.ir.shapes import Size

_AXIS_NAMES = "planes", "rows", "columns"


class Window(NamedTuple):
    """How a window moves. Each field has one item for each spatial axis, and there may be any
    number of those. An `axis` argument counts the spatial axes, from 0."""

    stride: tuple[int, ...] = (1, 1)
    padding: tuple[Pair, ...] | str = ((0, 0), (0, 0))
    """Or "same", which puts an odd element last, or "same_lower", which puts it first."""
    dilation: tuple[int, ...] = (1, 1)

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.stride)

    def axis_name(self, axis: int) -> str:
        """What messages call the positions along an axis."""
        from_end = axis - self.rank
        if -from_end <= len(_AXIS_NAMES):
            return _AXIS_NAMES[from_end]
        return f"positions along axis {2 + axis}"

    def dimension(self, axis: int, size: int, taps: int) -> Dimension:
        """The geometry along one axis of an input of this size."""
        pads = None if isinstance(self.padding, str) else self.padding[axis]
        found = Dimension.of(size, taps, self.stride[axis], self.dilation[axis], pads)
        if self.padding == "same_lower":
            return found._replace(before=found.after, after=found.before)
        return found

    def dimension_for_outputs(self, axis: int, outputs: int, taps: int) -> Dimension:
        """The geometry that gives so many outputs. Its size is a transposed convolution's."""
        assert not isinstance(self.padding, str)
        stride, dilation = self.stride[axis], self.dilation[axis]
        return Dimension.from_outputs(outputs, taps, stride, dilation, self.padding[axis])

    def geometry(self, x: Shape, weight: Shape, groups: int) -> Geometry:
        """The convolution of (N, C, H, W) with this window. Its layout is channels last."""
        rows, columns = self.dimension(0, x[2], weight[2]), self.dimension(1, x[3], weight[3])
        return Geometry(x[0], x[1], weight[0], groups, rows, columns, channels_last=True)

    def outputs(self, axis: int, size: Size, taps: Size) -> Size:
        """The number of outputs along one axis. Raises ShapeError if there would be none."""
        if size is None or taps is None:
            return None
        found = self.dimension(axis, size, taps)
        if found.reach > found.padded:
            raise ShapeError(
                f"the window spans {found.reach} {self.axis_name(axis)}, expected at most "
                f"{found.padded}, those of the padded input"
            )
        return found.outputs


def with_rows(window: Window) -> Window:
    """The window of a signal, for an image of one row."""
    stride, padding, dilation = window
    if not isinstance(padding, str):
        padding = (0, 0), *padding
    return Window((1, *stride), padding, (1, *dilation))
