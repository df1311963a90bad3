"""Modules that only collect names from others, to match another framework's import paths."""

import sys
from types import ModuleType
from typing import Any

from convolt.compat.refusals import refuse_other_names


def namespace(name: str, /, **members: object) -> ModuleType:
    """A module that only gathers names from others. It can be imported like any."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(
        members, __getattr__=refuse_other_names(name), __path__=[], __all__=list(members)
    )
    sys.modules.update(
        (f"{name}.{key}", member)
        for key, member in members.items()
        if isinstance(member, ModuleType)
    )
    return module


def nested_namespace(parent: str, path: str, /, **members: object) -> ModuleType:
    """Makes the namespace at a dotted path below a module, and returns the path's first part."""
    made = namespace(f"{parent}.{path}", **members)
    outer, _, last = path.rpartition(".")
    return nested_namespace(parent, outer, **{last: made}) if outer else made


def public_names(*modules: ModuleType) -> dict[str, Any]:
    """Their public names, for a namespace."""
    return {name: getattr(module, name) for module in modules for name in module.__all__}
