"""The inner paths of ONNX Runtime from which programs import its errors and its classes."""

from convolt.compat.namespaces import namespace, public_names
from convolt.onnxruntime import errors, options, queries, session

_state = namespace(
    f"{__name__}.onnxruntime_pybind11_state", **public_names(errors, options, queries, session)
)
namespace(
    __name__,
    _pybind_state=_state,
    onnxruntime_pybind11_state=_state,
    onnxruntime_inference_collection=session,
)
