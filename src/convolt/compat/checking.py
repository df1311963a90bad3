"""Finds all that a script uses of a framework and a front end lacks, without running the script."""

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from convolt.compat.refusals import refusal

_UNKNOWN = object()
"""The value of what is not the framework's, or is reported already."""


def find_gaps(script: Path, name: str, package: ModuleType) -> list[str]:
    """Lists the missing names and arguments, in a script and in the modules beside it that it uses.

    Args:
        script: The program's file.
        name: What it imports the framework as.
        package: The front end that stands in for that.

    Returns:
        One line for the first use of each in each file.

    Raises:
        OSError: A file cannot be read.
        SyntaxError: A file is not Python 3.
    """
    files, lines = [script], []
    for path in files:  # which grows
        visitor = _Visitor(name, package)
        visitor.visit(ast.parse(path.read_bytes(), path))
        lines += [f"{path}:{line}: {message}" for message, line in visitor.gaps.items()]
        for level, module in visitor.imports:
            folders = path.resolve().parents[level - 1 : level] if level else [script.parent]
            for found in (one for folder in folders for one in _files_of(folder, module)):
                if not any(map(found.samefile, files)):
                    files.append(found)
    return lines


def _files_of(folder: Path, module: str) -> Iterator[Path]:
    for part in filter(None, module.split(".")):
        folder /= part
        yield from filter(Path.is_file, (folder / "__init__.py", folder.with_suffix(".py")))


class _Visitor(ast.NodeVisitor):
    """Follows the framework's objects through imports, attributes and plain assignments."""

    def __init__(self, name: str, package: ModuleType) -> None:
        self._name, self._package = name, package
        self._bound: dict[str, Any] = {}
        self.gaps: dict[str, int] = {}
        """The line on which each is first used."""
        self.imports: list[tuple[int, str]] = []
        """Other modules, each after its number of leading dots."""

    def _member(self, owner: Any, name: str, line: int) -> Any:
        if not isinstance(owner, ModuleType | type):
            return _UNKNOWN
        try:
            return getattr(owner, name)
        except AttributeError:
            path = owner.__name__
            path = f"{owner.__module__}.{path}" if isinstance(owner, type) else path
            self.gaps.setdefault(refusal(path, name), line)
        except ModuleNotFoundError as error:  # of an extra
            self.gaps.setdefault(f"{owner.__name__}.{name}: {error}", line)
        return _UNKNOWN

    def _module(self, dotted: str, line: int, level: int = 0) -> Any:
        for root in (self._name, self._package.__name__) if not level else ():
            if f"{dotted}.".startswith(f"{root}."):
                found = self._package
                for part in dotted.removeprefix(root).split(".")[1:]:
                    found = self._member(found, part, line)
                return found
        self.imports.append((level, dotted))
        return _UNKNOWN

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return self._bound.get(node.id, _UNKNOWN)
        if isinstance(node, ast.Attribute):
            return self._member(self._value(node.value), node.attr, node.lineno)
        self.visit(node)
        return _UNKNOWN

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, first = self._module(alias.name, node.lineno), alias.name.partition(".")[0]
            if alias.asname:
                self._bound[alias.asname] = module
            else:
                self._bound[first] = self._module(first, node.lineno)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._module(node.module or "", node.lineno, node.level)
        for alias in node.names:
            if alias.name == "*":
                self._bound |= vars(module) if isinstance(module, ModuleType) else {}
            elif module is _UNKNOWN:  # it may be a module of a package
                dotted = f"{node.module or ''}.{alias.name}"
                self._bound[alias.asname or alias.name] = self._module(
                    dotted, node.lineno, node.level
                )
            else:
                self._bound[alias.asname or alias.name] = self._member(
                    module, alias.name, node.lineno
                )

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self._value(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._bound[target.id] = value

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        outer = self._bound
        parameters = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
        self._bound = {name: value for name, value in outer.items() if name not in parameters}
        self.generic_visit(node)
        self._bound = outer

    visit_Lambda = visit_FunctionDef

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._value(node if isinstance(node.ctx, ast.Load) else node.value)

    def visit_Call(self, node: ast.Call) -> None:
        function = self._value(node.func)
        for child in (*node.args, *node.keywords):
            self.visit(child)
        is_ours = str(getattr(function, "__module__", "")).startswith("convolt")
        if not (is_ours and node.keywords and callable(function)):
            return
        for keyword in filter(None, (one.arg for one in node.keywords)):
            try:
                inspect.signature(function).bind_partial(**{keyword: None})
            except TypeError:
                message = (
                    f"{ast.unparse(node.func)}: convolt does not offer the argument {keyword!r}"
                )
                self.gaps.setdefault(message, node.lineno)
