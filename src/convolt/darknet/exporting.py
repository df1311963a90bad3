"""A network as one that needs no cfg: for an ONNX file."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Pair
from convolt.darknet.fusing import snapshot
from convolt.darknet.network import Network
from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.views import reshape, split, transpose
from convolt.runtime import network as engine
from convolt.vision.description import Description
from convolt.vision.grids import Grid


def for_export(network: Network, names: Sequence[str], *, decodes_boxes: bool) -> engine.Network:
    """With the outputs that `fused` has, or else with a row for each box, as YOLOv5 has them."""
    grids = [head.grid for head in network.heads]
    if decodes_boxes:
        network.check_detecting()
        results = snapshot(network.shape, network.layers, ())
        rows = [_rows(head.grid, results[head.label], head.image_size) for head in network.heads]
        ends = {"input": results["input"]}, {"boxes": Concat(1)(*rows)}
        exported, grids = engine.Network(str(network.section.path), *ends), []
    else:
        exported = network.fused().with_threads(None)  # a copy, for the metadata
    power = network.heads[-1].distance_power if network.heads else None
    metadata = Description(network.fitting, grids, power).metadata()
    exported.metadata = metadata | ({"names": repr(dict(enumerate(names)))} if names else {})
    return exported


def _rows(grid: Grid, output: Node, size: Pair) -> Node:
    """What `Grid.decode` does, in pixels and for every prediction."""
    anchors, (channels, height, width) = len(grid.anchors), map(output.size, (1, 2, 3))
    depth, steps = channels // anchors, np.divide(size, (width, height))
    if grid.kind == "region":
        values = transpose(reshape(output, (-1, height, width, anchors, depth)), (0, 3, 1, 2, 4))
    else:
        values = transpose(reshape(output, (-1, anchors, depth, height, width)), (0, 1, 3, 4, 2))
    offsets, sides, scores = split(values, 4, [2, 2, depth - 4])
    sides = sides * sides * 4 if grid.kind == "new_coords" else apply("exp", sides)
    pixels = np.reshape(grid.anchors, (-1, 1, 1, 2))
    if grid.kind == "region":
        offsets, pixels = apply("sigmoid", offsets), pixels * steps
    corners = np.moveaxis(np.indices((height, width))[::-1], 0, 2)
    centres = (offsets + constant(corners, output.dtype)) * constant(steps, output.dtype)
    rows = Concat(4)(centres, sides * constant(pixels, output.dtype), scores)
    return reshape(rows, (-1, anchors * height * width, depth))
