"""What the front ends for other frameworks share: their namespaces, and running a script on one."""

import importlib
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"{module} does not offer {name!r}")

    return refuse


def namespace(name: str, /, **members: object) -> ModuleType:
    """A module that only gathers names from others. It can be imported like any."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __getattr__=refusing(name), __path__=[], __all__=list(members))
    sys.modules.update(
        (f"{name}.{key}", member)
        for key, member in members.items()
        if isinstance(member, ModuleType)
    )
    return module


def gathered(*modules: ModuleType) -> dict[str, Any]:
    """Their public names, for a namespace."""
    return {name: getattr(module, name) for module in modules for name in module.__all__}


@contextmanager
def replaced(owner: object, attribute: str, value: object) -> Iterator[None]:
    old = getattr(owner, attribute)
    setattr(owner, attribute, value)
    try:
        yield
    finally:
        setattr(owner, attribute, old)


def lacking(function: str, **arguments: object) -> None:
    """Refuses arguments of the original that we lack, unless they are left at None or False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function}: convolt does not offer the argument {name!r}")


class _Substitute(MetaPathFinder, Loader):
    """Answers imports of a package, and of all below it, with the attributes of another."""

    def __init__(self, name: str, package: ModuleType) -> None:
        self._name, self._package = name, package

    def find_spec(self, fullname: str, *_: object) -> ModuleSpec | None:
        first, *rest = fullname.split(".")
        if first != self._name:
            return None
        found: object = self._package
        for part in rest:
            found = getattr(found, part, None)
        if not isinstance(found, ModuleType):
            raise ModuleNotFoundError(f"{self._package.__name__} does not offer {fullname!r}")
        return ModuleSpec(fullname, self, loader_state=found)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


def launch(name: str, package: str, arguments: Sequence[str]) -> None:
    """Runs a script as Python would, but `import name` gives our package."""
    usage = (
        f"usage: python -m {package} SCRIPT [ARGUMENT ...]\n\n"
        f"Runs the script with {package} in place of {name}."
    )
    if arguments[:1] in (["-h"], ["--help"]):
        print(usage)
        return
    if not arguments:
        sys.exit(usage)
    script = Path(arguments[0])
    if not script.exists():
        sys.exit(f"{package}: {script} does not exist")
    sys.meta_path.insert(0, _Substitute(name, importlib.import_module(package)))
    sys.argv[:], sys.path[0] = arguments, str(script.resolve().parent)
    runpy.run_path(arguments[0], run_name="__main__")
