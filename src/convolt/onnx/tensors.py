"""A model's tensors as arrays, wherever their values are stored."""

import math

import numpy as np

from convolt.arrays import Array, DType
from convolt.io import onnx_schema as schema
from convolt.io.mapping import mapped
from convolt.io.protobuf import Message
from convolt.ir.node import check_size

FLOAT = 1
"""ONNX's number for float32."""

_DTYPES: dict[str, DType] = {
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    **{
        str(dtype): dtype
        for dtype in map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2"))
    },
}


def dtype_of(code: int) -> DType:
    name = schema.DATA_TYPES.get(code, str(code))
    if name not in _DTYPES:
        raise ValueError(f"dtype {name} is not supported")
    return _DTYPES[name]


def name_of(dtype: DType) -> str:
    """ONNX's name for a dtype."""
    return next(name for name, one in _DTYPES.items() if one == dtype)


def read_tensor(tensor: Message, model_path: str, data_files: set[str]) -> Array:
    """A copy, so that the file may change afterwards. An external file joins `data_files`."""
    dtype, shape = dtype_of(tensor.integer("data_type")), tensor.few_integers("dims")
    check_size(dtype, shape)
    nbytes = math.prod(shape) * dtype.itemsize
    if tensor.integer("data_location"):
        path, data = _external_bytes(tensor, model_path, nbytes)
        data_files.add(path)
    elif tensor.parts("raw_data"):
        data = tensor.joined("raw_data")
    else:
        data = _typed_bytes(tensor, dtype)
    if len(data) != nbytes:
        raise ValueError(f"it has {len(data):,} bytes, expected {nbytes:,} for {dtype} {shape}")
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")
    array = np.frombuffer(data, stored).astype(dtype).reshape(shape)
    array.flags.writeable = False
    return array


def _typed_bytes(tensor: Message, dtype: DType) -> memoryview:
    if dtype.char in "fd":
        return tensor.joined("float_data" if dtype.char == "f" else "double_data")
    fields = {"int64": "int64_data", "uint32": "uint64_data", "uint64": "uint64_data"}
    # For float16 these are its bits.
    values = tensor.integers(fields.get(str(dtype), "int32_data"))
    return memoryview(values.astype(f"<u{dtype.itemsize}").tobytes())


def _external_bytes(tensor: Message, model_file: str, nbytes: int) -> tuple[str, memoryview]:
    if not model_file:
        raise ValueError("its data is in another file, so load the model by its path")
    from pathlib import Path  # few models need it, and it takes as long to load as they do

    model_path = Path(model_file)
    listed = tensor.messages("external_data", schema.ENTRY)
    entries = {entry.text("key"): entry.text("value") for entry in listed}
    location = entries.get("location", "")
    offset, length = entries.get("offset") or "0", entries.get("length") or str(nbytes)
    if not offset.isdecimal() or length != str(nbytes):
        raise ValueError(
            f"its external data has offset {offset!r} and length {length!r}, expected a position "
            f"and {nbytes}"
        )
    try:
        path = (model_path.parent / location).resolve()
        # Caches such as Hugging Face's link a model and its data into one other folder.
        folders = model_path.parent.resolve(), model_path.resolve().parent
        if not any(map(path.is_relative_to, folders)):
            raise ValueError(f"its external data {location!r} lies outside the model's folder")
        return str(path), mapped(path)[int(offset) :][:nbytes]
    except (OSError, RuntimeError) as error:  # the second for links in a loop
        raise ValueError(f"its external data cannot be read: {error}") from error
