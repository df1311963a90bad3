"""The Kunpeng Math Library's `conv2d_fp32` and `conv2d_fp16`, on flat buffers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import Array, DType, Shape, real_array
from convolt.conv.layer import conv2d
from convolt.conv.options import parse_options
from convolt.errors import ShapeError
from convolt.ir.geometry import resolve_geometry

__all__ = ["conv2d_fp16", "conv2d_fp32"]


def _for_dtype(name: str, dtype: DType) -> Callable[..., None]:
    def convolve(
        input: Any,
        batch: int,
        input_channels: int,
        input_height: int,
        input_width: int,
        kernel: Any,
        kernel_height: int,
        kernel_width: int,
        stride_y: int,
        stride_x: int,
        pad_height: int,
        pad_width: int,
        dilation_y: int,
        dilation_x: int,
        bias: Any,
        output: Any,
        output_channels: int,
    ) -> None:
        """Fills `output` as the C function of this name does, but raises for a bad call.

        A buffer is a NumPy array or anything else with the buffer protocol, of this function's
        element type or of plain bytes. Those that are only read may be lists. Elements beyond
        those that the sizes call for are left alone.

        Args:
            input: The buffer of the images, in NCHW.
            batch: The number of images.
            input_channels: The channels of an image.
            input_height: The rows of an image.
            input_width: The columns of an image.
            kernel: The buffer of the weights, as (filters, channels, rows, columns).
            kernel_height: The rows of a filter.
            kernel_width: The columns of a filter.
            stride_y: The stride along the rows.
            stride_x: The stride along the columns.
            pad_height: The rows of zeros above and below.
            pad_width: The columns of zeros on the left and on the right.
            dilation_y: The distance between a filter's rows.
            dilation_x: The distance between a filter's columns.
            bias: A buffer with one value for each filter, or None.
            output: The buffer for the result, in NCHW.
            output_channels: The number of filters.

        Raises:
            TypeError: A buffer has another element type, or a size is not a whole number.
            ValueError: A size is out of range, or `output` cannot be written.
            ShapeError: A buffer is too short, or the kernel is larger than the padded image.
        """
        input_shape = _shape(
            batch=batch,
            input_channels=input_channels,
            input_height=input_height,
            input_width=input_width,
        )
        kernel_shape = _shape(
            output_channels=output_channels,
            input_channels=input_channels,
            kernel_height=kernel_height,
            kernel_width=kernel_width,
        )
        stride = _shape(stride_y=stride_y, stride_x=stride_x)
        padding = _shape(minimum=0, pad_height=pad_height, pad_width=pad_width)
        dilation = _shape(dilation_y=dilation_y, dilation_x=dilation_x)
        options = parse_options(stride, padding, dilation, 1, "NCHW", None, "auto")
        output_shape = resolve_geometry(input_shape, kernel_shape, options).output_shape
        conv2d(
            _view("input", input, dtype, input_shape),
            _view("kernel", kernel, dtype, kernel_shape),
            None if bias is None else _view("bias", bias, dtype, kernel_shape[:1]),
            stride=stride,
            padding=padding,
            dilation=dilation,
            out=_view("output", output, dtype, output_shape, written=True),
        )

    convolve.__name__ = convolve.__qualname__ = name
    return convolve


conv2d_fp32 = _for_dtype("conv2d_fp32", np.dtype(np.float32))
conv2d_fp16 = _for_dtype("conv2d_fp16", np.dtype(np.float16))


def _shape(*, minimum: int = 1, **sizes: int) -> Shape:
    return tuple(whole_number(name, size, minimum=minimum) for name, size in sizes.items())


def _view(name: str, buffer: Any, dtype: DType, shape: Shape, *, written: bool = False) -> Array:
    """The first elements of a buffer, in a shape."""
    if isinstance(buffer, list | tuple) and not written:
        array = real_array(name, buffer).astype(dtype)
    elif isinstance(buffer, np.ndarray):
        array = np.asarray(buffer)
    else:
        try:
            memory = memoryview(buffer)
        except TypeError:
            raise TypeError(f"{name} is a {type(buffer).__name__}, expected a buffer") from None
        if memory.format == "B":
            array = np.frombuffer(memory, dtype, memory.nbytes // dtype.itemsize)
        else:
            array = np.asarray(memory)
    if array.dtype.type is not dtype.type:
        raise TypeError(f"{name} holds {array.dtype}, expected {dtype}")
    count = math.prod(shape)
    if array.size < count:
        raise ShapeError(f"{name} has {array.size} elements, expected {count}, for shape {shape}")
    if written and not (array.flags.writeable and (array.ndim == 1 or array.flags.c_contiguous)):
        raise ValueError(f"{name} must be writeable, and flat or C-contiguous")
    return array.reshape(-1)[:count].reshape(shape)
