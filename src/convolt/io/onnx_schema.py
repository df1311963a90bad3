"""What is read and written of onnx.proto. A test compares it with the onnx package."""

NEWEST_OPSET = 29

MODEL = {
    "ir_version": 1,
    "producer_name": 2,
    "domain": 4,
    "model_version": 5,
    "doc_string": 6,
    "graph": 7,
    "opset_import": 8,
    "metadata_props": 14,
    "functions": 25,
}
OPSET = {"domain": 1, "version": 2}
GRAPH = {
    "node": 1,
    "name": 2,
    "initializer": 5,
    "doc_string": 10,
    "input": 11,
    "output": 12,
    "value_info": 13,
    "sparse_initializer": 15,
}
FUNCTION = {
    "name": 1,
    "input": 4,
    "output": 5,
    "node": 7,
    "opset_import": 9,
    "domain": 10,
    "attribute_proto": 11,
    "overload": 13,
}
NODE = {
    "input": 1,
    "output": 2,
    "name": 3,
    "op_type": 4,
    "attribute": 5,
    "domain": 7,
    "overload": 8,
}
ATTRIBUTE = {
    "name": 1,
    "f": 2,
    "i": 3,
    "s": 4,
    "t": 5,
    "g": 6,
    "floats": 7,
    "ints": 8,
    "strings": 9,
    "type": 20,
    "ref_attr_name": 21,
}
TENSOR = {
    "dims": 1,
    "data_type": 2,
    "float_data": 4,
    "int32_data": 5,
    "int64_data": 7,
    "name": 8,
    "raw_data": 9,
    "double_data": 10,
    "uint64_data": 11,
    "external_data": 13,
    "data_location": 14,
}
ENTRY = {"key": 1, "value": 2}
VALUE = {"name": 1, "type": 2}
TYPE = {"tensor_type": 1, "sequence_type": 4}
SEQUENCE_TYPE = {"elem_type": 1}
TENSOR_TYPE = {"elem_type": 1, "shape": 2}
SHAPE = {"dim": 1}
DIMENSION = {"dim_value": 1, "dim_param": 2}

ATTRIBUTE_TYPES = dict(
    enumerate(["float", "int", "string", "tensor", "graph", "floats", "ints", "strings"], 1)
)
_DATA_TYPES = (
    "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 "
    "complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 "
    "int4 float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2"
)
DATA_TYPES = dict(enumerate(_DATA_TYPES.split()))
