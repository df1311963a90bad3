"""`tf.flags`: absl's, but the command line is read as soon as a flag is."""

import sys
from collections.abc import Callable
from typing import Any

from convolt.errors import needs_extra

with needs_extra("tf1"):
    from absl import flags as _flags

_OLD_NAMES = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _Values:
    def __getattr__(self, name: str) -> Any:
        if not _flags.FLAGS.is_parsed():
            _flags.FLAGS(sys.argv, known_only=True)
        return getattr(_flags.FLAGS, name)


def _forwarded(name: str) -> Callable[..., Any]:
    return lambda _, *arguments, **named: getattr(_flags.FLAGS, name)(*arguments, **named)


for _name in "setattr delattr getitem setitem contains iter len call dir str".split():  # noqa: SIM905
    setattr(_Values, f"__{_name}__", _forwarded(f"__{_name}__"))

FLAGS: Any = _Values()


def __getattr__(name: str) -> Any:
    if name.startswith("__") or not hasattr(_flags, name):
        raise AttributeError(f"{__name__} does not offer {name!r}")
    found = getattr(_flags, name)
    if not name.startswith("DEFINE_"):
        return found
    return lambda *values, **named: found(
        *values, **{_OLD_NAMES.get(key, key): value for key, value in named.items()}
    )
