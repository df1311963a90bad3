"""Runs a script with one of convolt's front ends in place of the original framework."""

import importlib
import runpy
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from convolt.compat.refusals import refusal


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
            parent = ".".join([self._package.__name__, *rest[:-1]])
            raise ModuleNotFoundError(f"no module {fullname!r}, since {refusal(parent, rest[-1])}")
        return ModuleSpec(fullname, self, loader_state=found)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


def _check(script: Path, name: str, package: str) -> None:
    from convolt.compat.checking import find_gaps

    try:
        gaps = find_gaps(script, name, importlib.import_module(package))
    except (OSError, SyntaxError, ValueError) as error:
        sys.exit(f"{package}: {script}: {error}")
    print("\n".join(gaps) or f"{script}: {package} offers every name that it uses")
    if gaps:
        sys.exit(1)


def launch(name: str, package: str, arguments: Sequence[str]) -> None:
    """Runs a script as Python would, but `import name` gives our package."""
    usage = (
        f"usage: python -m {package} SCRIPT [ARGUMENT ...]\n"
        f"       python -m {package} -m MODULE [ARGUMENT ...]\n"
        f"       python -m {package} --check SCRIPT\n\n"
        f"Runs the script with {package} in place of {name}. --check does not run it, but lists\n"
        f"all names and arguments that it uses and {package} lacks."
    )
    if arguments[:1] in (["-h"], ["--help"]):
        print(usage)
        return
    is_check = list(arguments[:1]) == ["--check"]
    if list(arguments) in ([], ["-m"]) or (is_check and len(arguments) != 2):
        sys.exit(usage)
    if is_check:
        _check(Path(arguments[1]), name, package)
        return
    sys.meta_path.insert(0, _Substitute(name, importlib.import_module(package)))
    if arguments[0] == "-m":
        sys.argv[:] = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return
    script = Path(arguments[0])
    if not script.exists():
        sys.exit(f"{package}: {script} does not exist")
    sys.argv[:], sys.path[0] = arguments, str(script.resolve().parent)
    runpy.run_path(arguments[0], run_name="__main__")
