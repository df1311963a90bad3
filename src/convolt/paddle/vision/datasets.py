"""`paddle.vision.datasets`. `download` is accepted, but a missing file is an error."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from convolt.arguments import one_of
from convolt.compat.refusals import refuse_other_names
from convolt.io.idx import read_digits
from convolt.io.picture_files import is_hidden, picture_files, read_picture
from convolt.paddle.io import Dataset
from convolt.paddle.vision.archives import data_folder, read_cifar, read_flowers

__all__ = [
    "MNIST",
    "Cifar10",
    "Cifar100",
    "DatasetFolder",
    "FashionMNIST",
    "Flowers",
    "ImageFolder",
]

Transform = Callable[[Any], Any] | None
File = str | Path | None


class _Labelled(Dataset):
    """Pictures in memory. The backend "pil" gives Pillow's images, and "cv2" float32 arrays."""

    def __init__(self, images: Any, labels: Any, transform: Transform, backend: str | None) -> None:
        self.images, self.labels, self.transform = images, labels, transform
        self.backend = one_of("backend", backend or "pil", ("pil", "cv2"))

    def _picture(self, idx: int) -> Image.Image:
        return Image.fromarray(self.images[idx])

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image: Any = self._picture(idx)
        image = image if self.backend == "pil" else np.array(image)
        image = self.transform(image) if self.transform else image
        image = image if self.backend == "pil" else image.astype("float32")
        return image, np.array(self.labels[idx], np.int64)

    def __len__(self) -> int:
        return len(self.labels)


class MNIST(_Labelled):
    NAME = "mnist"

    def __init__(
        self,
        image_path: File = None,
        label_path: File = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        part = "train" if one_of("mode", mode.lower(), ("train", "test")) == "train" else "t10k"
        images, labels = read_digits(data_folder(self.NAME), part, image_path, label_path)
        super().__init__(images, labels[:, None], transform, backend)


class FashionMNIST(MNIST):
    NAME = "fashion-mnist"


class Cifar10(_Labelled):
    _CLASSES = 10

    def __init__(
        self,
        data_file: File = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        part = one_of("mode", mode.lower(), ("train", "test"))
        images, labels = read_cifar(data_file, self._CLASSES, part)
        super().__init__(images.transpose(0, 2, 3, 1), labels, transform, backend)


class Cifar100(Cifar10):
    _CLASSES = 100


class Flowers(_Labelled):
    def __init__(
        self,
        data_file: File = None,
        label_file: File = None,
        setid_file: File = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        part = one_of("mode", mode.lower(), ("train", "test", "valid"))
        found = read_flowers(data_file, label_file, setid_file, part)
        super().__init__([file for file, _ in found], [[n] for _, n in found], transform, backend)

    def _picture(self, idx: int) -> Image.Image:
        return Image.open(io.BytesIO(self.images[idx])).convert("RGB")


def _opened(path: str) -> Image.Image:
    color = read_picture(Path(path)).narrowed().in_bytes().color
    return Image.fromarray(np.broadcast_to(color, (*color.shape[:2], 3)))


class ImageFolder(Dataset):
    """The pictures below a folder. An item is a list of one."""

    def __init__(
        self,
        root: str | Path,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or _opened, transform
        self._extensions, self._is_valid = extensions, is_valid_file
        self.samples = self._samples(Path(root).expanduser())
        if not self.samples:
            raise RuntimeError(f"{root} holds no pictures")

    def _samples(self, folder: Path) -> list[Any]:
        if not (self._extensions or self._is_valid):
            return list(map(str, picture_files(folder, deep=True)))
        files = (str(path) for path in sorted(folder.rglob("*")) if path.is_file())
        if self._extensions:
            return [path for path in files if path.lower().endswith(tuple(self._extensions))]
        return list(filter(self._is_valid, files))

    def _loaded(self, path: str) -> Any:
        return self.transform(self.loader(path)) if self.transform else self.loader(path)

    def __getitem__(self, idx: int) -> Any:
        return [self._loaded(self.samples[idx])]

    def __len__(self) -> int:
        return len(self.samples)


class DatasetFolder(ImageFolder):
    """A folder for each class. An item is a picture, and the number of its class."""

    def _samples(self, folder: Path) -> list[Any]:
        inner = (path for path in folder.iterdir() if path.is_dir())
        self.classes = sorted(path.name for path in inner if not is_hidden(Path(path.name)))
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        files_in = super()._samples
        samples = [(x, n) for name, n in self.class_to_idx.items() for x in files_in(folder / name)]
        self.targets = [number for _, number in samples]
        return samples

    def __getitem__(self, idx: int) -> Any:
        path, number = self.samples[idx]
        return self._loaded(path), number


__getattr__ = refuse_other_names(__name__)
