"""`convolt train`."""

import contextlib
import signal
import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt.arrays import Array
from convolt.cli import preflight
from convolt.cli.chart import write_chart
from convolt.cli.models import AlgorithmOption, CfgArgument
from convolt.cli.progress import shown_progress
from convolt.cli.supervision import noted_signals, one_voice
from convolt.cli.terminal import printable
from convolt.darknet import Network
from convolt.darknet.sharing import BatchShare
from convolt.darknet.training import folder
from convolt.darknet.training.batches import batches, label_ranks
from convolt.darknet.training.datasets import DataSet, read_data_set
from convolt.darknet.training.record import Record, cfg_changes, cfg_facts, data_changes, data_facts
from convolt.errors import error_context
from convolt.io.files import atomic_write
from convolt.ir.node import check_size
from convolt.train.launch import world
from convolt.train.loop import Hook, PeriodicSave, check_loss, run_loop
from convolt.train.ranks import Ranks
from convolt.train.step import StepResult


def train(
    cfg: CfgArgument,
    data: Annotated[
        Path,
        typer.Argument(help="An .npz file, a folder with one folder per class, or a .data file."),
    ],
    out: Annotated[
        Path, typer.Option(help="The folder for the weights, the checkpoint and the chart.")
    ],
    steps: Annotated[
        int | None, typer.Option(min=1, help="Updates in all. Otherwise up to max_batches.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="For fresh weights, batches and dropout. 0 at first.")
    ] = None,
    save_every: Annotated[int, typer.Option(min=1, help="Steps between checkpoints.")] = 100,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint.")] = False,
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
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Resume even if the cfg or the data differ.")
    ] = False,
    algorithm: AlgorithmOption = "auto",
) -> None:
    """Train a Darknet classifier. Under mpiexec, the ranks share each batch."""
    if weights is None and (partial or layers is not None):
        raise typer.BadParameter("--partial and --layers need --weights")
    if accept_changes and not resume:
        raise typer.BadParameter("--accept-changes needs --resume")
    with one_voice(ranks := world()), contextlib.ExitStack() as held:
        preflight.check_outside_data(out, data)
        checkpoint = ranks.on_rank_zero(lambda: held.enter_context(folder.claimed(out, resume)))
        start = None if checkpoint else weights
        network = Network(cfg, start, partial, layers=layers, seed=seed or 0, algorithm=algorithm)
        network.check_training()
        network.seen, losses = 0 if clear else network.seen, []
        earlier = None
        if checkpoint:
            with error_context(str(out / folder.CHECKPOINT)):
                if earlier := Record.of(checkpoint):
                    preflight.report_changes(cfg_changes(earlier, network), accept_changes)
                losses = folder.restore(network, checkpoint)
                if seed not in (None, network.seed):
                    raise ValueError(f"its seed is {network.seed}, but --seed is {seed}")
        total = _total_steps(network, steps, len(losses))
        examples = read_data_set(data, network, held_out)
        ranks.on_rank_zero(lambda: preflight.check_run_outputs(out, examples, [cfg, start]))
        record = Record(
            cfg_facts(network), data_facts(examples, preflight.checksums(examples, ranks))
        )
        if earlier:
            with error_context(str(out / folder.CHECKPOINT)):
                preflight.report_changes(data_changes(earlier, record), accept_changes)
        if checkpoint:
            unchecked = "" if earlier else ", from a checkpoint that does not name its cfg and data"
            print(f"Resuming after step {len(losses):,}{unchecked}")
        preflight.show_classes(examples, network.outputs)
        _run(network, examples, record, ranks, out, losses, total, save_every)
        _finish(network, examples, ranks, out, losses)


def _total_steps(network: Network, steps: int | None, done: int) -> int | None:
    """Returns the number of steps at which the run ends, or None for no end."""
    left = network.max_batches - network.updates
    if steps and steps < done:
        raise ValueError(f"--steps is {steps}, but the run has made {done} already")
    if network.max_batches and left <= 0 and not done:
        message = (
            f"{network.section.about('max_batches')} is used up, since the weights have had "
            f"{network.updates} updates; --clear starts the schedule again"
        )
        if steps is None:
            raise ValueError(message)
        warnings.warn(message, stacklevel=1)
    return steps or (done + max(left, 0) if network.max_batches else None)


def _run(
    network: Network,
    data: DataSet,
    record: Record,
    ranks: Ranks,
    out: Path,
    losses: list[float],
    total: int | None,
    save_every: int,
) -> None:
    share = BatchShare.of(network.batch, network.subdivisions, ranks)
    with error_context(network.section.about("batch")):
        dtype = np.dtype(np.float32)
        check_size(dtype, (len(share.positions), network.inputs + network.outputs))
        check_size(dtype, (share.fewest_images, sum(layer.outputs for layer in network.layers)))
    has_norm = any(layer.batch_normalize for layer in network.layers)
    if network.batch == 1 or (has_norm and share.fewest_images == 1):
        warnings.warn(
            f"{network.section.about('batch')} leaves batch=1 for a pass, which is for testing "
            f"and trains badly; try batch={64 * ranks.size} and subdivisions=1",
            stacklevel=1,
        )

    def learn(batch: tuple[Array, Array], wants_to_stop: bool) -> StepResult:
        result = network.train_share(*batch, share, wants_to_stop)
        losses.append(result.loss)
        return result

    saving = PeriodicSave(
        lambda: folder.save(out, network, losses, record), save_every, len(losses)
    )
    with (
        noted_signals() as signals,
        shown_progress(len(losses), total, network.batch, ranks.size == 1) as advance,
        contextlib.closing(batches(network, data, share.positions)) as stream,
    ):
        hooks: list[Hook] = [check_loss, lambda _: advance(losses)]
        if ranks.rank == 0:
            hooks.append(saving)
        try:
            was_stopped = run_loop(
                learn,
                stream,
                done=len(losses),
                total=total,
                hooks=hooks,
                wants_to_stop=lambda: bool(signals),
            )
        except Exception as error:
            if saving.saved_steps and ranks.rank == 0:
                error.add_note(f"{out / folder.CHECKPOINT} is kept, from step {saving.saved_steps}")
            raise
        if was_stopped:
            print(
                f"Stopped after step {len(losses):,}, with a checkpoint. --resume goes on from "
                "there."
            )
            raise typer.Exit(128 + max(ranks.gathered(max(signals, default=signal.SIGINT))))


def _finish(network: Network, data: DataSet, ranks: Ranks, out: Path, losses: list[float]) -> None:
    if ranks.rank == 0:
        network.save_weights(out / folder.FINAL)
        print(printable(f"Wrote {out / folder.FINAL}"))
        if preflight.writes_names(out, data):
            with atomic_write(out / folder.NAMES) as file:
                file.writelines(f"{printable(name)}\n".encode() for name in data.names or ())
        try:
            write_chart(out / folder.CHART, losses)
        except ModuleNotFoundError as error:
            warnings.warn(f"the loss chart is not drawn: {error}", stacklevel=1)
    if len(data.held_out):
        own = label_ranks(network, data, data.held_out[ranks.share(len(data.held_out))])
        places = np.concatenate(ranks.gathered(own))
        more = f", top {data.top}: {(places < data.top).mean():.1%}" if data.top > 1 else ""
        print(f"Held-out accuracy: {(places == 0).mean():.1%} of {len(places):,}{more}")
