"""The steps of `convolt train`, and what it writes and reports along the way."""

import contextlib
import signal
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

from convolt.arrays import Array
from convolt.cli import preflight
from convolt.cli.chart import write_chart
from convolt.cli.progress import shown_progress
from convolt.cli.supervision import noted_signals
from convolt.cli.terminal import printable
from convolt.darknet import Network
from convolt.darknet.sharing import BatchShare
from convolt.darknet.training import folder
from convolt.darknet.training.batches import batches, label_ranks
from convolt.darknet.training.datasets import DataSet
from convolt.darknet.training.examples import BoxedPictures
from convolt.darknet.training.record import Record
from convolt.darknet.training.validation import Score, Validation, best_of
from convolt.errors import error_context
from convolt.io.files import atomic_write
from convolt.ir.node import check_size
from convolt.train.loop import Hook, PeriodicSave, Progress, check_loss, run_loop
from convolt.train.ranks import Ranks
from convolt.train.step import StepResult


@dataclass
class Run:
    network: Network
    data: DataSet
    ranks: Ranks
    out: Path
    losses: list[float]
    scores: list[Score]

    def learn(
        self, record: Record, total: int | None, save_every: int, score_every: int | None
    ) -> None:
        """Takes steps until there are `total` in all, or until a signal ends the command."""
        network, ranks, losses, share = self.network, self.ranks, self.losses, self._share()

        def step(batch: tuple[Array, Array], wants_to_stop: bool) -> StepResult:
            result = network.train_share(*batch, share, wants_to_stop)
            losses.append(result.loss)
            return result

        saving = PeriodicSave(
            lambda: folder.save(self.out, network, losses, record, self.scores),
            save_every,
            len(losses),
        )
        with (
            noted_signals() as signals,
            shown_progress(len(losses), total, network.batch, ranks.size == 1) as advance,
            contextlib.closing(batches(network, self.data, share.positions)) as stream,
        ):
            hooks: list[Hook] = [
                check_loss,
                lambda _: advance(losses),
                *self._scoring(total, score_every),
            ]
            if ranks.rank == 0:
                hooks.append(saving)
            try:
                was_stopped = run_loop(
                    step,
                    stream,
                    done=len(losses),
                    total=total,
                    hooks=hooks,
                    wants_to_stop=lambda: bool(signals),
                )
            except Exception as error:
                if saving.saved_steps and ranks.rank == 0:
                    error.add_note(
                        f"{self.out / folder.CHECKPOINT} is kept, from step {saving.saved_steps}"
                    )
                raise
            if was_stopped:
                print(
                    f"Stopped after step {len(losses):,}, with a checkpoint. --resume goes on from "
                    "there."
                )
                raise typer.Exit(128 + max(ranks.gathered(max(signals, default=signal.SIGINT))))

    def _share(self) -> BatchShare:
        network, ranks = self.network, self.ranks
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
        return share

    def _scoring(self, total: int | None, every: int | None) -> list[Hook]:
        """The hook that scores a detector, if there is anything to score."""
        pictures = self.data.examples
        if not isinstance(pictures, BoxedPictures):
            return []
        if not pictures.box_classes(self.data.held_out).size:
            warnings.warn(
                f"no box is held out, so there is no mAP and no {folder.BEST}", stacklevel=1
            )
            return []
        validation = Validation(self.network, self.data, self.ranks, self.scores, every)

        def score(progress: Progress) -> None:
            if progress.steps == total or validation.is_due(progress.steps):
                found = validation.score(progress.steps, self.out / folder.BEST)
                print(f"step {found.step}: {_described(found)}", flush=True)
                if self.ranks.rank == 0 and progress.steps != total:
                    with contextlib.suppress(ModuleNotFoundError):  # the end says so, once
                        write_chart(self.out / folder.CHART, self.losses, self.scores)

        return [score]

    def finish(self) -> None:
        """Writes the results, and reports on what was held out."""
        network, data, ranks, out = self.network, self.data, self.ranks, self.out
        if ranks.rank == 0:
            network.save_weights(out / folder.FINAL)
            print(printable(f"Wrote {out / folder.FINAL}"))
            if preflight.writes_names(out, data):
                with atomic_write(out / folder.NAMES) as file:
                    file.writelines(f"{printable(name)}\n".encode() for name in data.names or ())
            try:
                write_chart(out / folder.CHART, self.losses, self.scores)
            except ModuleNotFoundError as error:
                warnings.warn(f"the loss chart is not drawn: {error}", stacklevel=1)
        if self.scores:
            best = best_of(self.scores)
            print(printable(f"{out / folder.BEST} is from step {best.step}: {_described(best)}"))
        elif len(data.held_out) and not network.heads:
            own = label_ranks(network, data, data.held_out[ranks.share(len(data.held_out))])
            places = np.concatenate(ranks.gathered(own))
            more = f", top {data.top}: {(places < data.top).mean():.1%}" if data.top > 1 else ""
            print(f"Held-out accuracy: {(places == 0).mean():.1%} of {len(places):,}{more}")


def _described(score: Score) -> str:
    return f"mAP {score.map50:.1%} at 0.5, and {score.map:.1%} over 0.5 to 0.95"
