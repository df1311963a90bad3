"""`convolt inspect`."""

from typing import Annotated

from convolt import darknet, load
from convolt.cli.inputs import ShapeOption, input_text, made_up_inputs
from convolt.cli.models import (
    ALGORITHM_OPTION,
    ModelArgument,
    PrecisionOption,
    WeightsArgument,
    for_timing,
)
from convolt.cli.terminal import print_table, printable, shape_text
from convolt.darknet.layers.joining import Route
from convolt.loading import is_darknet
from convolt.runtime.network import Network

_SHORT_NAMES = {"convolutional": "conv", "maxpool": "max", "avgpool": "avg", "local_avgpool": "avg"}


def inspect(
    model: ModelArgument,
    weights: WeightsArgument = None,
    shape: ShapeOption = None,
    algorithm: Annotated[str | None, ALGORITHM_OPTION] = None,
    precision: PrecisionOption = "highest",
) -> None:
    """Show each layer's shapes and FLOPs: after fusion for ONNX, and as Darknet does for a cfg.

    With --algorithm or --precision high, a cfg's layers are shown after fusion too.
    """
    if not is_darknet(model, weights):
        _show_steps(load(model, algorithm=algorithm or "auto", precision=precision), shape)
    elif shape:
        raise ValueError(f"--shape is for ONNX files; the width and height are set in {model}")
    else:
        _show_layers(darknet.Network(model, weights))
        if algorithm or precision != "highest":
            print()
            _show_steps(
                for_timing(model, weights, algorithm or "auto").with_precision(precision), None
            )


def _show_layers(network: darknet.Network) -> None:
    rows = [
        [
            str(layer.index),
            _SHORT_NAMES.get(layer.type, layer.type),
            str(layer.n) + f"/{layer.groups}" * (layer.groups > 1) if layer.nweights else "",
            _window(layer),
            f"{layer.w} x {layer.h} x {layer.c}",
            f"{layer.out_w} x {layer.out_h} x {layer.out_c}",
            f"{layer.bflops:.3f}" if layer.bflops else "",
        ]
        for layer in network.layers
    ]
    headings = ["", "layer", "filters", "size/strd(dil)", "input", "output", "BFLOPs"]
    print_table(headings, rows, text_columns=2)
    owners = (layer for layer in network.layers if layer.owner is layer)
    print(f"\nTotal BFLOPs {sum(layer.bflops for layer in network.layers):.3f}")
    print(f"Parameters {sum(sum(layer.parameter_sizes.values()) for layer in owners):,}")
    if network.seen:
        print(f"Trained on {network.seen:,} images")


def _window(layer: darknet.Layer) -> str:
    """Or the layers that it reads."""
    if sources := [str(source.index) for source in layer.sources if source]:
        group = (
            f" ({layer.group_id}/{layer.groups})"
            if isinstance(layer, Route) and layer.groups > 1
            else ""
        )
        return f"from {' '.join(sources)}{group}"
    stride = "x".join(map(str, dict.fromkeys([layer.stride_x, layer.stride_y])))
    if layer.size and layer.type != "connected":
        return f"{layer.size} x {layer.size}/{stride}" + f"({layer.dilation})" * (
            layer.dilation > 1
        )
    return {"upsample": f"{stride}x", "reorg": f"/{stride}", "reorg3d": f"/{stride}"}.get(
        layer.type, ""
    )


def _show_steps(network: Network, shape: list[str] | None) -> None:
    inputs = made_up_inputs(network, shape or [])
    steps = network.explain(**inputs)
    for kind, ports in (("input", network.inputs), ("output", network.outputs)):
        for name, port in ports.items():
            print(printable(f"{kind} {name}: {port}"))
    rows = [
        [
            *step[:3],
            ", ".join(map(shape_text, step.inputs)),
            shape_text(step.output),
            f"{step.parameters:,}" if step.parameters else "",
            f"{step.flops / 1e6:,.2f}" if step.flops else "",
        ]
        for step in steps
    ]
    headings = ["node", "operation", "algorithm", "input", "output", "parameters", "MFLOPs"]
    print()
    print_table(headings, rows, text_columns=5)
    print(
        f"\n{len(steps):,} steps, {sum(step.parameters for step in steps):,} parameters and "
        f"{sum(step.flops for step in steps) / 1e9:,.3f} GFLOPs, for {input_text(inputs)}."
    )
