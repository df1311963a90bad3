"""The folder of a run, and the checkpoint from which it goes on."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.darknet.layers.update import UPDATES
from convolt.darknet.network import Network
from convolt.darknet.training.record import RECORD, Record
from convolt.darknet.training.validation import Score
from convolt.errors import error_context
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.io.files import PARTIAL_NAMES
from convolt.io.system import folder_lock
from convolt.train.restoring import first_mismatch

CHECKPOINT, FINAL, BEST = "checkpoint.safetensors", "final.weights", "best.weights"
NAMES, CHART = "names.txt", "loss.png"
_SCORES = "scores"


@contextlib.contextmanager
def claimed(folder: Path, resume: bool) -> Iterator[dict[str, Array] | None]:
    """Keeps other runs out, and gives the checkpoint. There is none after a very early kill."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder) as is_ours:
        if not is_ours:
            raise ValueError(f"another run is training into {folder}")
        has_checkpoint = (folder / CHECKPOINT).exists()
        if has_checkpoint and not resume:
            raise ValueError(f"{folder} already holds a run; add --resume, or choose another --out")
        if not has_checkpoint and (folder / FINAL).exists():
            raise ValueError(
                f"{folder} already holds a run, without a checkpoint; choose another --out"
            )
        for left_over in folder.glob(PARTIAL_NAMES):
            left_over.unlink()
        with error_context(str(folder / CHECKPOINT)):
            found = read_checkpoint(folder / CHECKPOINT) if has_checkpoint else None
        yield found


def _buffers(network: Network) -> dict[str, Array]:
    return {
        f"layers/{layer.index}.{name}": layer.buffer(name)
        for layer in network.layers
        for parameter in (layer.parameter_sizes if layer.owner is layer else ())
        for name in (parameter, UPDATES.get(parameter, parameter))
    }


def save(
    folder: Path,
    network: Network,
    losses: Sequence[float],
    record: Record,
    scores: Sequence[Score] = (),
) -> None:
    arrays = _buffers(network)
    # A loss is from before its update, so it can be the last finite thing.
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError(
            f"the weights are not finite after step {len(losses)}; lower learning_rate"
        )
    numbers = {"seed": np.array(network.seed, np.uint64), "seen": np.array(network.seen, np.uint64)}
    history = {"losses": np.array(losses, np.float32), RECORD: record.encoded()}
    if scores:
        history[_SCORES] = np.array(scores, np.float64)
    write_checkpoint(folder / CHECKPOINT, arrays | numbers | history)


def restore(network: Network, checkpoint: Mapping[str, Array]) -> list[float]:
    """Sets the network's state from a checkpoint, and returns the losses so far."""
    arrays, count = _buffers(network), np.zeros((), np.uint64)
    losses = np.zeros(np.size(checkpoint.get("losses", ())), np.float32)
    expected: dict[str, Array] = arrays | {"seed": count, "seen": count, "losses": losses}
    stored = {name: array for name, array in checkpoint.items() if name not in (RECORD, _SCORES)}
    if mismatch := first_mismatch(stored, expected):
        raise ValueError(f"it is of another network: {mismatch}")
    for name, array in arrays.items():
        array[...] = checkpoint[name]
    network.seed, network.seen = int(checkpoint["seed"]), int(checkpoint["seen"])
    return checkpoint["losses"].tolist()  # type: ignore[no-any-return]


def stored_scores(checkpoint: Mapping[str, Array]) -> list[Score]:
    """A detector's scores so far."""
    rows = checkpoint.get(_SCORES, np.zeros((0, 3)))
    if rows.shape[1:] != (3,) or not np.isfinite(rows).all():
        raise ValueError("its scores are damaged")
    return [Score(int(step), *figures) for step, *figures in rows.tolist()]
