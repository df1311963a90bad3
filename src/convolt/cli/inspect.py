"""`convolt inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from convolt import load
from convolt.cli.inputs import ShapeOption, input_text, made_up_inputs
from convolt.cli.terminal import print_table, printable, shape_text


def inspect(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")], shape: ShapeOption = None
) -> None:
    """Show each layer's shapes, parameters, FLOPs and algorithm, after fusion."""
    network = load(model)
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
