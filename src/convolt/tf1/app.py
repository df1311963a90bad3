"""`tf.app`"""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from convolt.compat.refusals import refuse_other_names
from convolt.tf1 import flags

__all__ = ["flags", "run"]


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> NoReturn:
    """Reads the flags, calls `main` with the other arguments, and exits with its result."""
    # Not through absl.app, whose own flags, such as log_dir, collide with those of many programs.
    try:
        rest = flags.FLAGS(sys.argv if argv is None else argv, known_only=True)
    except flags.Error as error:
        sys.exit(f"{error}\nPass --help to see the flags.")
    if {"-h", "--help"}.intersection(rest):
        print(f"usage: {rest[0]} [flags]\n{flags.FLAGS}")
        sys.exit()
    sys.exit((main or sys.modules["__main__"].main)(rest))


__getattr__ = refuse_other_names(__name__)
