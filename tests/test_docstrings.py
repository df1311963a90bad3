"""Every public function and class says what it takes and gives, and is in the reference."""

import inspect
import re
from importlib import import_module

import pytest

from tests.support.paths import ROOT

MODULES = "convolt", "convolt.darknet", "convolt.kml", "convolt.torch", "convolt.train"
REFERENCE = {
    path
    for page in ROOT.glob("docs/reference/*.md")
    for path in re.findall(r"^::: (\S+)", page.read_text(), re.MULTILINE)
}
# Subclasses in convolt override these, or its own network calls them.
INTERNAL = re.compile(r"convolt\.darknet\.Layer\.(?!forward|backward|update$)|\.update$|Ranks\.")


def resolve(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def documented_callables():
    for path in sorted(REFERENCE):
        value = resolve(path)
        if not inspect.ismodule(value):
            yield pytest.param(value, id=path)
        if inspect.isfunction(value):
            continue
        for name, member in vars(value).items():
            is_public = not name.startswith("_") or name == "__call__"
            is_own = inspect.isfunction(member) and member.__module__ == getattr(
                value, "__module__", path
            )
            if is_public and is_own and not INTERNAL.search(f"{path}.{name}"):
                yield pytest.param(member, id=f"{path}.{name}")


@pytest.mark.parametrize("module", MODULES)
def test_the_reference_has_every_public_name(module):
    paths = {f"{module}.{name}" for name in import_module(module).__all__}
    assert paths - set(MODULES) <= REFERENCE


@pytest.mark.parametrize("value", list(documented_callables()))
def test_a_docstring_describes_the_arguments_and_the_result(value):
    text = inspect.cleandoc(value.__doc__ or "")
    assert text
    if inspect.isclass(value):
        is_made_by_users = "Args:" in text
        if not is_made_by_users:
            return
    signature = inspect.signature(value)
    for name in signature.parameters.keys() - {"self"}:
        assert re.search(rf"^    \**{name}:", text, re.MULTILINE), name
    if inspect.isfunction(value) and signature.return_annotation not in (None, "None"):
        assert "Returns:" in text
