"""`convolt train`."""

import contextlib
import warnings
from pathlib import Path
from typing import Annotated

import typer

from convolt.cli import preflight
from convolt.cli.models import AlgorithmOption, CfgArgument
from convolt.cli.supervision import one_voice
from convolt.cli.terminal import printable
from convolt.cli.training_run import Run
from convolt.darknet import Network
from convolt.darknet.training import folder
from convolt.darknet.training.datasets import read_data_set
from convolt.darknet.training.record import Record, cfg_changes, cfg_facts, data_changes, data_facts
from convolt.errors import error_context
from convolt.train.launch import world


def train(
    cfg: CfgArgument,
    data: Annotated[
        Path,
        typer.Argument(
            help="A .data file, a folder of classes or of labelled pictures, or an .npz file."
        ),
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
    score_every: Annotated[
        int | None,
        typer.Option(min=1, help="Steps between a detector's scores. Otherwise four epochs."),
    ] = None,
) -> None:
    """Train a Darknet classifier or detector. Under mpiexec, the ranks share each batch."""
    if weights is None and (partial or layers is not None):
        raise typer.BadParameter("--partial and --layers need --weights")
    if accept_changes and not resume:
        raise typer.BadParameter("--accept-changes needs --resume")
    with one_voice(ranks := world()), contextlib.ExitStack() as held:
        preflight.check_outside_data(out, data)
        checkpoint = ranks.on_rank_zero(lambda: held.enter_context(folder.claimed(out, resume)))
        start = None if checkpoint else weights
        network = Network(
            cfg,
            start,
            partial,
            layers=layers,
            seed=seed or 0,
            algorithm=algorithm,
            other_classes=True,
        )
        network.check_training()
        if network.stored_classes:
            print(
                printable(
                    f"{start} is for {network.stored_classes} classes, so the classes and the "
                    "schedule start afresh"
                )
            )
        network.seen, losses = 0 if clear else network.seen, []
        earlier, scores = None, []
        if checkpoint:
            with error_context(str(out / folder.CHECKPOINT)):
                if earlier := Record.of(checkpoint):
                    preflight.report_changes(cfg_changes(earlier, network), accept_changes)
                losses, scores = (
                    folder.restore(network, checkpoint),
                    folder.stored_scores(checkpoint),
                )
                if seed not in (None, network.seed):
                    raise ValueError(f"its seed is {network.seed}, but --seed is {seed}")
        total = _total_steps(network, steps, len(losses))
        examples = read_data_set(data, network, held_out, ranks)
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
        preflight.show_classes(
            examples, network.heads[0].classes if network.heads else network.outputs
        )
        run = Run(network, examples, ranks, out, losses, scores)
        run.learn(record, total, save_every, score_every)
        run.finish()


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
