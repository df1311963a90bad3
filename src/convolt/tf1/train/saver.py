"""Checkpoints. The arrays are in convolt's format, and the list of the latest in TensorFlow's."""

import codecs
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.io.files import atomic_write, read_bytes
from convolt.io.mapping import mapped
from convolt.tf1 import errors
from convolt.tf1.sessions import Session
from convolt.tf1.tensors import Operand
from convolt.tf1.variables import Variable, global_variables
from convolt.train.restoring import first_mismatch

__all__ = [
    "Saver", "checkpoint_exists", "get_checkpoint_state", "latest_checkpoint", "list_variables",
    "load_variable",
]  # fmt: skip

PathLike = str | os.PathLike[str]

_SUFFIX = ".safetensors"
_MAX_STATE_BYTES = 16 << 20
_STATE_LINE = re.compile(rb'^\s*(all_)?model_checkpoint_paths?\s*:\s*"(.*)"', re.MULTILINE)
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")  # ends TensorFlow's index, and its oldest files


@dataclass
class CheckpointState:
    model_checkpoint_path: str
    all_model_checkpoint_paths: list[str]


def get_checkpoint_state(
    checkpoint_dir: PathLike, latest_filename: str | None = None
) -> CheckpointState | None:
    path = Path(checkpoint_dir, latest_filename or "checkpoint")
    if not path.is_file():
        return None
    lines = _STATE_LINE.findall(read_bytes(path, _MAX_STATE_BYTES).removeprefix(codecs.BOM_UTF8))
    # Joined as text, since callers compare these with what `save` gave them.
    names = [
        (is_older, os.path.join(checkpoint_dir, os.fsdecode(codecs.escape_decode(name)[0])))  # noqa: PTH118
        for is_older, name in lines
    ]
    latest = [name for is_older, name in names if not is_older]
    if not latest:
        raise ValueError(f"{path} names no model_checkpoint_path")
    return CheckpointState(latest[0], [name for is_older, name in names if is_older])


def _write_state(path: Path, prefixes: list[str]) -> None:
    """The names are relative, so that the folder can be moved."""
    names = [os.fsencode(os.path.relpath(prefix, path.parent)) for prefix in prefixes]
    quoted = [
        re.sub(rb'["\\\n\r]', lambda found: b"\\%03o" % ord(found[0]), name) for name in names
    ]
    with atomic_write(path) as file:
        file.write(b'model_checkpoint_path: "%b"\n' % quoted[-1])
        file.writelines(b'all_model_checkpoint_paths: "%b"\n' % name for name in quoted)


def _is_tensorflows(prefix: PathLike) -> bool:
    files = Path(f"{prefix}.index"), Path(prefix)
    return any(path.is_file() and mapped(path)[-8:] == _TABLE_MAGIC for path in files)


def checkpoint_exists(checkpoint_prefix: PathLike) -> bool:
    """TensorFlow's count too. A program then fails to restore one, and does not start afresh."""
    return Path(f"{checkpoint_prefix}{_SUFFIX}").is_file() or _is_tensorflows(checkpoint_prefix)


def latest_checkpoint(checkpoint_dir: PathLike, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    return (
        state.model_checkpoint_path
        if state and checkpoint_exists(state.model_checkpoint_path)
        else None
    )


def _read(prefix: PathLike | None) -> dict[str, Any]:
    if prefix is None:
        raise ValueError("Can't load save_path when it is None.")
    path = Path(f"{os.fspath(prefix).removesuffix(_SUFFIX)}{_SUFFIX}")
    if not path.is_file():
        if _is_tensorflows(prefix):
            raise ValueError(
                f"{prefix} is a checkpoint that TensorFlow wrote, and convolt reads only its own; "
                "export the arrays with TensorFlow, and set them with Variable.load"
            )
        raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
    try:
        return read_checkpoint(path)
    except ValueError as error:
        raise errors.DataLossError(None, None, f"{path}: {error}") from None


def _read_latest(ckpt_dir_or_file: PathLike) -> dict[str, Any]:
    return _read(latest_checkpoint(ckpt_dir_or_file) or ckpt_dir_or_file)


def list_variables(ckpt_dir_or_file: PathLike) -> list[tuple[str, list[int]]]:
    return sorted(
        (name, list(array.shape)) for name, array in _read_latest(ckpt_dir_or_file).items()
    )


def load_variable(ckpt_dir_or_file: PathLike, name: str) -> Any:
    arrays, name = _read_latest(ckpt_dir_or_file), name.removesuffix(":0")
    if name not in arrays:
        raise _not_found(name, ckpt_dir_or_file)
    return arrays[name]


def _not_found(name: str, path: PathLike) -> Exception:
    return errors.NotFoundError(None, None, f"Key {name} not found in checkpoint {path}")


class Saver:
    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        *,
        allow_empty: bool = False,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
    ) -> None:
        refuse_arguments("Saver", reshape=reshape, sharded=sharded)
        given = global_variables() if var_list is None else var_list
        variables = list(given.values() if isinstance(given, Mapping) else given)
        for x in variables:
            if not isinstance(x, Variable) or x.node.dtype.hasobject:
                raise TypeError(f"{x!r} is not a variable of numbers, so it cannot be saved")
        self._variables = (
            dict(given) if isinstance(given, Mapping) else {x.op.name: x for x in variables}
        )
        if not (self._variables or allow_empty):
            raise ValueError("No variables to save")
        self._most, self._pads = max_to_keep, pad_step_number
        self._interval = keep_checkpoint_every_n_hours * 3600
        self._next_kept = time.time() + self._interval
        self._saved: dict[str, float] = {}
        """When each was written. Only these are ever deleted."""

    @property
    def last_checkpoints(self) -> list[str]:
        return list(self._saved)

    def save(
        self,
        sess: Session,
        save_path: PathLike,
        global_step: Any = None,
        latest_filename: str | None = None,
        *,
        write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str:
        """The graph is never written, so a program builds it again before it restores."""
        prefix = os.fspath(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if isinstance(global_step, Operand) else global_step)
            prefix += f"-{step:08d}" if self._pads else f"-{step}"
        path = Path(prefix + _SUFFIX)
        arrays = sess.get_variables(self._variables.values())
        path.parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(path, dict(zip(self._variables, arrays, strict=True)))
        if write_state:
            self._saved.pop(prefix, None)
            self._saved[prefix] = time.time()
            expired = self.last_checkpoints[: -self._most] if self._most else []
            _write_state(
                path.with_name(latest_filename or "checkpoint"),
                self.last_checkpoints[len(expired) :],
            )
            for old in expired:
                if self._saved.pop(old) > self._next_kept:
                    self._next_kept += self._interval
                else:
                    Path(old + _SUFFIX).unlink(missing_ok=True)
        return prefix

    def restore(self, sess: Session, save_path: PathLike) -> None:
        """Sets all the variables, or none if one does not fit."""
        arrays = _read(save_path)
        nodes = {name: x.node for name, x in self._variables.items()}
        if mismatch := first_mismatch(arrays, nodes, allow_extra=True):
            name, found, _ = mismatch
            if found is None:
                raise _not_found(name, save_path)
            message = (
                f"{name} is {found} in {save_path}, but the graph has {self._variables[name]!r}"
            )
            raise errors.InvalidArgumentError(None, None, message)
        sess.set_variables({x: arrays[name] for name, x in self._variables.items()})
