"""The class of each picture in a list, which its path tells."""

import functools
import itertools
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from convolt.arrays import Array

_SEPARATORS = str.maketrans("_-", "  ")
# A list names its few folders again and again, between file names that come once.
_MAX_REMEMBERED = 1 << 14

_Search = Callable[[str], set[int]]
"""Gives the classes that one part of a path names."""


def labels_from_paths(pictures: Sequence[Path], names: Sequence[str], classes: int) -> Array:
    """Finds each picture's class number.

    A folder that is named exactly as a class decides, and of several the innermost. After that come
    whole words of the path, and only then pieces of words. Those must agree on one class, but for
    folders that the whole list shares. Wherever a name is overruled, there is a warning.

    Args:
        pictures: The paths in one list.
        names: Those of the classes, and then any that their file has to spare.
        classes: How many of the names count.

    Raises:
        ValueError: A path names no class, or several.
    """
    known, spare = _Names(names[:classes]), _Names(names[classes:])
    folders = [picture.parts[:-1] for picture in pictures]
    by_depth = map(set, zip(*folders, strict=False))
    shared = len(list(itertools.takewhile(lambda found: len(found) == 1, by_depth)))
    labels, disputed = [], []
    for picture, parents in zip(pictures, folders, strict=True):
        parts = *parents, picture.stem
        if mentions := _mentions(parents, known.exactly):
            found = mentions[max(mentions)]
        elif mentions := _mentions(parts, known.as_words):
            found = _agreed(mentions, shared)
        elif mentions := _mentions(parts, spare.as_words):  # or else a bobcat would become a cat
            name = names[classes + min(mentions[max(mentions)])]
            raise ValueError(f"{picture} is of {name!r}, which is past the first {classes} names")
        elif mentions := _mentions(parts, known.as_pieces):
            found = _agreed(mentions, shared)
        else:
            found = known.as_pieces("/".join(parts))  # a name may hold a slash, as "/cat/" does
        if len(found) != 1:
            listed = " and ".join(repr(names[at]) for at in sorted(found)) or "no class name"
            raise ValueError(
                f"{picture} has no single class: its path holds {listed}; put it in a folder that "
                "is named as its class"
            )
        labels.append(min(found))
        if not all(found <= named for named in mentions.values()):
            disputed.append((picture, names[labels[-1]]))
    if disputed:
        picture, name = disputed[0]
        warnings.warn(
            f"{len(disputed):,} of the paths name more than one class, and the inner one is taken: "
            f"{picture} is labelled {name!r}",
            stacklevel=2,
        )
    return np.array(labels)


def _mentions(parts: Sequence[str], search: _Search) -> dict[int, set[int]]:
    """The classes in each part that names any, by the part's depth."""
    return {depth: found for depth, part in enumerate(parts) if (found := search(part))}


def _agreed(mentions: dict[int, set[int]], shared: int) -> set[int]:
    """The classes that every part names, or if there is none, all that are in dispute.

    The first `shared` parts are the same for all pictures, so they count only if no other does.
    """
    own = [found for depth, found in mentions.items() if depth >= shared]
    deciding = own or [mentions[max(mentions)]]
    return set.intersection(*deciding) or set.union(*deciding)


class _Names:
    """Looks for names in a text, in a time that does not grow with their number."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = [_composed(name) for name in names]
        self._by_spelling: defaultdict[str, set[int]] = defaultdict(set)
        for number, name in enumerate(names):
            self._by_spelling[_plain(name)].add(number)
        self._lengths = sorted(set(map(len, self._by_spelling)), reverse=True)
        remembered = functools.lru_cache(_MAX_REMEMBERED)
        self.exactly = remembered(self._exactly)
        self.as_words = remembered(functools.partial(self._within, whole_words=True))
        self.as_pieces = remembered(functools.partial(self._within, whole_words=False))

    def _exactly(self, text: str) -> set[int]:
        alike = self._by_spelling.get(_plain(text), ())
        return {number for number in alike if self._names[number] == _composed(text)}

    def _within(self, text: str, whole_words: bool) -> set[int]:
        """A name that lies inside a longer one, as "dog" does in "hot dog", does not count."""
        plain = _plain(text)
        edges = {at for at in range(len(plain) + 1) if not whole_words or _is_edge(plain, at)}
        found: set[int] = set()
        covered = 0
        for start in sorted(edges):
            for end in (start + length for length in self._lengths):
                if end > covered and end in edges and plain[start:end] in self._by_spelling:
                    found |= self._spelled_in(text, plain[start:end])
                    covered = end
        return found

    def _spelled_in(self, text: str, plain_name: str) -> set[int]:
        """Of names such as "a" and "A", those that the text spells as they are, or else all."""
        alike = self._by_spelling[plain_name]
        return {number for number in alike if self._names[number] in _composed(text)} or alike


def _composed(text: str) -> str:
    """macOS stores an accent in a file's name apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _plain(text: str) -> str:
    """The same for "Hot dog" and "hot_dog"."""
    return _composed(text).casefold().translate(_SEPARATORS)


def _is_edge(text: str, at: int) -> bool:
    """Whether a word may start or end here. A word is a run of letters, or one of digits."""
    if at in (0, len(text)):
        return True
    pair = text[at - 1 : at + 1]
    return not (pair.isalpha() or pair.isdigit())
