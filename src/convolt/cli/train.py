"""`convolt train`."""

import contextlib
import itertools
import math
import warnings
from pathlib import Path
from typing import Annotated

import typer

from convolt.cli.chart import write_chart
from convolt.cli.models import CfgArgument
from convolt.cli.progress import shown_progress
from convolt.cli.terminal import printable
from convolt.darknet import Network
from convolt.darknet.training.batches import batches, places_of_labels
from convolt.darknet.training.datasets import DataSet, read_data_set
from convolt.files import atomic_write


def train(
    cfg: CfgArgument,
    data: Annotated[
        Path,
        typer.Argument(help="An .npz file, a folder with one folder per class, or a .data file."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the weights and the chart.")],
    steps: Annotated[
        int | None, typer.Option(min=1, help="Updates to make. Otherwise up to max_batches.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For fresh weights, batches and dropout.")] = 0,
    weights: Annotated[Path | None, typer.Option(help="Weights to start from.")] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="They may end after any layer.")
    ] = False,
    layers: Annotated[
        int | None, typer.Option(min=0, help="Take only so many of their layers.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Start the schedule again.")] = False,
    held_out: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share to test on, without a valid list.")
    ] = 0.1,
) -> None:
    """Train a Darknet classifier."""
    if weights is None and (partial or layers is not None):
        raise typer.BadParameter("--partial and --layers need --weights")
    network = Network(cfg, weights, partial, layers=layers, seed=seed)
    network.seen = 0 if clear else network.seen
    network.check_training()
    total = _planned_steps(network, steps)
    examples = read_data_set(data, network, held_out)
    examples.examples.check()
    out.mkdir(parents=True, exist_ok=True)
    losses: list[float] = []
    with (
        shown_progress(0, total, network.batch) as advance,
        contextlib.closing(batches(network, examples, range(network.batch))) as stream,
    ):
        for x, truth in itertools.islice(stream, total):
            losses.append(network.train_batch(x, truth))
            if not math.isfinite(losses[-1]):
                raise ValueError(
                    f"the loss is {losses[-1]} at step {len(losses)}; lower learning_rate"
                )
            advance(losses)
    _finish(network, examples, out, losses)


def _planned_steps(network: Network, steps: int | None) -> int | None:
    """None is for ever. It also says what would make the run useless."""
    net, left = network.section, network.max_batches - network.updates
    if network.layers[0].batch == 1 and (
        network.batch == 1 or any(x.batch_normalize for x in network.layers)
    ):
        warnings.warn(
            f"{net.about('batch')} leaves batch=1 for each pass, which is for testing and trains "
            "badly; try batch=64 and subdivisions=1",
            stacklevel=1,
        )
    if network.max_batches and left <= 0:
        message = (
            f"{net.about('max_batches')} is used up, since the weights have had {network.updates} "
            "updates; --clear starts the schedule again"
        )
        if steps is None:
            raise ValueError(message)
        warnings.warn(message, stacklevel=1)
    return steps or (left if network.max_batches else None)


def _finish(network: Network, data: DataSet, out: Path, losses: list[float]) -> None:
    network.save_weights(out / "final.weights")
    print(printable(f"Wrote {out / 'final.weights'}"))
    if data.names:
        with atomic_write(out / "names.txt") as file:
            file.writelines(f"{printable(name)}\n".encode() for name in data.names)
    if len(data.held_out):
        places = places_of_labels(network, data, data.held_out)
        more = f", top {data.top}: {(places < data.top).mean():.1%}" * (data.top > 1)
        print(f"Held-out accuracy: {(places == 0).mean():.1%} of {len(places):,}{more}")
    try:
        write_chart(out / "loss.png", losses)
    except ModuleNotFoundError as error:
        warnings.warn(f"the loss chart is not drawn: {error}", stacklevel=1)
