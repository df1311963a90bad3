"""`Saver`. It writes arrays in convolt's format, and the list of the latest in TensorFlow's."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.io import PathLike
from convolt.io.checkpoints import write_checkpoint
from convolt.tf1 import errors
from convolt.tf1.sessions import Session
from convolt.tf1.tensors import Operand
from convolt.tf1.train.checkpoints import SUFFIX, list_latest, open_checkpoint
from convolt.tf1.variables import Variable, global_variables
from convolt.train.restoring import first_mismatch

__all__ = ["Saver"]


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
        write_version: int = 2,
        save_relative_paths: bool = False,
    ) -> None:
        """`sharded` and `write_version` are hints, since the format is convolt's own."""
        refuse_arguments("Saver", reshape=reshape)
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
        path = Path(prefix + SUFFIX)
        arrays = sess.get_variables(self._variables.values())
        path.parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(path, dict(zip(self._variables, arrays, strict=True)))
        if write_state:
            self._saved.pop(prefix, None)
            self._saved[prefix] = time.time()
            expired = self.last_checkpoints[: -self._most] if self._most else []
            list_latest(
                path.with_name(latest_filename or "checkpoint"),
                self.last_checkpoints[len(expired) :],
            )
            for old in expired:
                if self._saved.pop(old) > self._next_kept:
                    self._next_kept += self._interval
                else:
                    Path(old + SUFFIX).unlink(missing_ok=True)
        return prefix

    def restore(self, sess: Session, save_path: PathLike) -> None:
        """Sets all the variables, or none if one does not fit."""
        reader = open_checkpoint(save_path)
        nodes = {name: x.node for name, x in self._variables.items()}
        mismatch = first_mismatch(reader.entries, nodes, allow_missing=True, allow_extra=True)
        if mismatch:
            name, found, _ = mismatch
            message = (
                f"{name} is {found} in {save_path}, but the graph has {self._variables[name]!r}"
            )
            raise errors.InvalidArgumentError(None, None, message)
        sess.set_variables({x: reader.get_tensor(name) for name, x in self._variables.items()})
