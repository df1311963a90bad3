"""The numbers of the fields that are read in Paddle's messages."""

PROGRAM = {"blocks": 1}
BLOCK = {"vars": 3, "ops": 4}
VARIABLE = {"name": 1, "type": 2, "persistable": 3}
VARIABLE_TYPE = {"type": 1, "lod_tensor": 3}
LOD_TENSOR = {"tensor": 1}
TENSOR = {"data_type": 1, "dims": 2}
OP = {"inputs": 1, "outputs": 2, "type": 3, "attrs": 4}
SLOT = {"parameter": 1, "arguments": 2}
ATTRIBUTE = {
    "name": 1, "type": 2, "i": 3, "f": 4, "s": 5, "ints": 6, "floats": 7, "strings": 8, "b": 10,
    "bools": 11, "l": 13, "longs": 15, "float64s": 16, "float64": 19, "scalar": 20, "scalars": 21,
}  # fmt: skip
SCALAR = {"b": 2, "i": 3, "r": 4}

ATTRIBUTE_FIELDS = {
    0: "i", 1: "f", 2: "s", 3: "ints", 4: "floats", 5: "strings", 6: "b", 7: "bools", 9: "l",
    11: "longs", 12: "float64s", 15: "float64", 16: "scalar", 17: "scalars",
}  # fmt: skip
"""By an attribute's type. The other types are blocks and variables."""
DENSE_TENSOR = 7
"""The type of a variable that holds one array."""
