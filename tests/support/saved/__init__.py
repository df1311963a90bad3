"""Small models with random weights that the real frameworks saved, each with its results.

Each archive here is written by the script of the same name. Run that from the repository's root, as
`python -m tests.support.saved.NAME`, in an environment that has the framework. So this package has
to run on Python 3.7.
"""

import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent


@contextmanager
def archived(name):
    """A folder, whose files become the archive of this name."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.add(path, path.name)


def unpacked(name, folder):
    """Fills the folder with the files of an archive, and returns it."""
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def recorded(path):
    """The input and the results that lie in an .npz file."""
    with np.load(path) as file:
        return file["x"], [file[f"arr_{at}"] for at in range(len(file) - 1)]


def assert_results(got, want):
    """`got` may be what a network with one output returns."""
    listed = got if isinstance(got, (tuple, list)) else [got]
    assert len(listed) == len(want)
    for at, expected in enumerate(want):
        assert (listed[at].dtype, listed[at].shape) == (expected.dtype, expected.shape), at
        limit = 2e-5 * np.abs(expected).max()
        np.testing.assert_allclose(listed[at], expected, 0, limit, err_msg=f"output {at}")
