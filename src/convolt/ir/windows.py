"""What convolution and pooling share: a window that slides over (N, C, H, W)."""

from typing import NamedTuple

from convolt.conv.options import Pair
from convolt.errors import ShapeError
from convolt.ir.geometry import Dimension
from convolt.ir.shapes import Size


class Window(NamedTuple):
    stride: Pair = (1, 1)
    padding: tuple[Pair, Pair] | str = ((0, 0), (0, 0))
    """Or "same", which puts the odd cell last, or "same_lower", which puts it first."""
    dilation: Pair = (1, 1)

    def dimension(self, axis: int, size: int, taps: int) -> Dimension:
        """`axis` is 0 for the rows, and 1 for the columns."""
        pads = None if isinstance(self.padding, str) else self.padding[axis]
        found = Dimension.of(size, taps, self.stride[axis], self.dilation[axis], pads)
        if self.padding == "same_lower":
            return found._replace(before=found.after, after=found.before)
        return found

    def from_outputs(self, axis: int, outputs: int, taps: int) -> Dimension:
        """The one with so many outputs, whose size is that of a transposed convolution's result."""
        assert not isinstance(self.padding, str)
        stride, dilation = self.stride[axis], self.dilation[axis]
        return Dimension.from_outputs(outputs, taps, stride, dilation, self.padding[axis])

    def outputs(self, axis: int, size: Size, taps: Size) -> Size:
        if size is None or taps is None:
            return None
        found = self.dimension(axis, size, taps)
        if found.reach > found.padded:
            raise ShapeError(
                f"the window spans {found.reach} {('rows', 'columns')[axis]}, expected at most "
                f"{found.padded}, those of the padded input"
            )
        return found.outputs
