"""Errors for the parts of another framework's interface that convolt does not offer."""

import opcode
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

# What stays out on purpose: a pattern for its full name, and what to say.
_LEFT_OUT = {
    r"tf1\b.*\.keras": "Keras is not part of convolt; build with tf.layers or slim",
    r"tf1\b.*\.(estimator|learn)": "Estimators are not part of convolt; train with a Session",
    r"tf1\b.*\.(\w*Queue\w*|queue|\w*_producer|\w*queue_runners?|Coordinator|\w*Reader)$"
    r"|tf1\.train\.(shuffle_)?batch(_join)?$": (
        "queues are not part of convolt; use tf.data or feed_dict"
    ),
    r"paddle\.(Model|hapi|callbacks)": (
        "paddle.Model is not part of convolt; write the loop over a DataLoader"
    ),
}


def refusal(module: str, name: str) -> str:
    """Says that one of our modules lacks a name, and why if that is on purpose."""
    reasons = (why for pattern, why in _LEFT_OUT.items() if re.search(pattern, f"{module}.{name}"))
    return ": ".join([f"{module} does not offer {name!r}", *reasons])


def refuse_other_names(module: str, lazy: Mapping[str, str] | None = None) -> Callable[[str], Any]:
    """Returns a `__getattr__` for the module, whose error names it and the missing attribute.

    Args:
        module: The module's full name.
        lazy: Names that are imported when they are first used, as "submodule" or "submodule:name".
    """

    def refuse(name: str) -> Any:
        if lazy and name in lazy:
            path, _, member = lazy[name].partition(":")
            return pkgutil.resolve_name(f"{module}.{path}:{member}")
        # In `from module import name`, Python would replace an AttributeError by its own message.
        caller = sys._getframe(1)
        is_import = opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
        if is_import and f"{module}.{name}" not in sys.modules:
            raise ImportError(refusal(module, name), name=module)
        raise AttributeError(refusal(module, name))

    return refuse


def refuse_arguments(function: str, **arguments: object) -> None:
    """Raises NotImplementedError for any of these arguments that is not left at None or False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function}: convolt does not offer the argument {name!r}")
