"""The names that a front end offers, and those that its page lists."""

import re
from collections import defaultdict
from types import ModuleType

from tests.support.paths import ROOT


def listed_names(page):
    """Each row of the table under "Names" has a module, and then its members."""
    text = (ROOT / "docs" / page).read_text().partition("## Names")[2]
    rows = [re.findall(r"`([\w.]+)`", line) for line in text.splitlines() if line.startswith("| `")]
    found = defaultdict(set)
    for module, *names in rows:
        found[module].update(names)
    assert found
    return found


def offered_names(module):
    """Its `__all__`, or else all that is neither private, nor a module, nor a tool of its own."""
    return set(getattr(module, "__all__", ())) or {
        name
        for name, member in vars(module).items()
        if not (name.startswith("_") or isinstance(member, ModuleType))
        and not getattr(member, "__module__", "").startswith(("typing", "convolt.compat"))
    }
