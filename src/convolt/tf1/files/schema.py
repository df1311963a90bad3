"""The numbers of the fields that are read in TensorFlow's messages, and of its dtypes."""

GRAPH = {"node": 1, "versions": 4}
VERSIONS = {"producer": 1}
NODE = {"name": 1, "op": 2, "input": 3, "device": 4, "attr": 5}
MAP_ENTRY = {"key": 1, "value": 2}
ATTRIBUTE = {"list": 1, "s": 2, "i": 3, "f": 4, "b": 5, "type": 6, "shape": 7, "tensor": 8}
"""A list of values has the same numbers."""
SHAPE = {"dim": 2, "unknown_rank": 3}
DIMENSION = {"size": 1}
TENSOR = {
    "dtype": 1, "tensor_shape": 2, "tensor_content": 4, "float_val": 5, "double_val": 6,
    "int_val": 7, "string_val": 8, "int64_val": 10, "bool_val": 11, "half_val": 13,
    "uint32_val": 16, "uint64_val": 17,
}  # fmt: skip

META_GRAPH = {"graph_def": 2, "saver_def": 3, "collection_def": 4}
SAVER = {"restore_op_name": 3, "max_to_keep": 4}
COLLECTION = {"node_list": 1, "bytes_list": 2}
VALUES = {"value": 1}
VARIABLE = {"variable_name": 1, "initializer_name": 2}

# Checkpoints of version 2
BUNDLE_HEADER = {"num_shards": 1, "endianness": 2}
BUNDLE_ENTRY = {
    "dtype": 1, "shape": 2, "shard_id": 3, "offset": 4, "size": 5, "crc32c": 6, "slices": 7,
}  # fmt: skip
SLICE = {"extent": 1}
EXTENT = {"start": 1, "length": 2}

# Checkpoints of version 1
SAVED_SLICES = {"meta": 1, "data": 2}
SLICES_META = {"tensor": 1}
SLICE_META = {"name": 1, "shape": 2, "type": 3}
SAVED_SLICE = {"name": 1, "slice": 2, "data": 3}

DTYPES = {
    1: ("float32", "float_val"), 2: ("float64", "double_val"), 3: ("int32", "int_val"),
    4: ("uint8", "int_val"), 5: ("int16", "int_val"), 6: ("int8", "int_val"),
    7: ("object", "string_val"), 9: ("int64", "int64_val"), 10: ("bool", "bool_val"),
    17: ("uint16", "int_val"), 19: ("float16", "half_val"), 22: ("uint32", "uint32_val"),
    23: ("uint64", "uint64_val"),
}  # fmt: skip
"""Each with NumPy's name, and with the field of a tensor that lists its elements."""
REFERENCE = 100
"""What is added to a dtype's number for a variable."""
