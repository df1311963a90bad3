"""`tf.image`: resizing, by TensorFlow 1's own rule for where a pixel lies."""

from typing import Any

from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.ir import resampling, shapes
from convolt.ir.node import Node, constant
from convolt.ir.ops import resizing
from convolt.ir.ops.indexing import Gather
from convolt.ir.shape_values import known_shape
from convolt.ir.taps import Taps
from convolt.tf1.building import known_integers
from convolt.tf1.graphs import name_scope
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.reshaping import expand_dims, squeeze, to_float
from convolt.tf1.tensors import Tensor, convert, convert_integers

__all__ = ["ResizeMethod", "resize", "resize_bilinear", "resize_images", "resize_nearest_neighbor"]


class ResizeMethod:
    BILINEAR = 0
    NEAREST_NEIGHBOR = 1


def _resizer(kind: str, *, nearest: bool) -> Any:
    def function(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        if align_corners and half_pixel_centers:
            raise ValueError("align_corners and half_pixel_centers exclude each other")

        def axis_taps(old: int, new: int) -> Taps:
            if min(old, new) < 1:
                raise ValueError(f"an axis of {old} cannot be resized to {new}")
            mode = "align_corners" if align_corners else "asymmetric"
            if half_pixel_centers:
                mode = "tf_half_pixel_for_nn" if nearest else "half_pixel"
            positions = resampling.coordinates(mode, old, new, single_precision=True)
            if not nearest:
                return resampling.linear_taps(positions, old)
            rounding = "round_prefer_ceil" if align_corners else "floor"
            return resampling.nearest_taps(positions, old, rounding)

        def build(x: Node, sizes: Node) -> Node:
            taps = {
                axis: axis_taps(x.size(axis), new)
                for axis, new in zip((2, 3), known_integers(sizes), strict=True)
            }
            if x.dtype.kind == "f":
                return resizing.resize(x, taps)
            for axis, along in taps.items():
                x = Gather(axis)(x, constant(along.indices[:, 0]))
            return x

        layout, sizes = DataFormat("NHWC"), convert_integers("size", size)
        x = convert(images) if nearest else to_float(images)
        shape = (
            *layout.sizes(x)[:2],
            *shapes.of_rank("the resized image", known_shape(sizes.node), 2),
        )
        return layout.add_op(kind, name, build, [x, sizes], shape)

    return function


resize_bilinear = _resizer("ResizeBilinear", nearest=False)
resize_nearest_neighbor = _resizer("ResizeNearestNeighbor", nearest=True)


def resize_images(
    images: Any,
    size: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Of a batch, or of one image."""
    refuse_arguments(
        "resize_images", preserve_aspect_ratio=preserve_aspect_ratio, method=method not in (0, 1)
    )
    function = resize_nearest_neighbor if method else resize_bilinear
    with name_scope(name, "resize", [x := convert(images)]):
        if x.shape.ndims == 3:
            return squeeze(function(expand_dims(x, 0), size, align_corners), [0])
        return function(x, size, align_corners)  # type: ignore[no-any-return]


resize = resize_images

__getattr__ = refuse_other_names(__name__)
