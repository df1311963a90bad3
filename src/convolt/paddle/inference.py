"""`paddle.inference`"""

import copy
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import Array
from convolt.compat.refusals import refuse_other_names
from convolt.io import PathLike
from convolt.paddle.networks import load_network
from convolt.paddle.places import CUDAPlace
from convolt.paddle.tensors import Tensor
from convolt.runtime.network import Network

__all__ = ["Config", "PrecisionType", "Predictor", "create_predictor"]

PrecisionType = enum.Enum("PrecisionType", ["Float32", "Int8", "Half", "Bfloat16"])


class Config:
    """Names a model by its folder, or by its two files."""

    Precision = PrecisionType

    def __init__(self, prog_file: PathLike = "", params_file: PathLike = "") -> None:
        self.set_model(prog_file, params_file)
        self._threads: int | None = None

    def set_model(self, prog_file: PathLike, params_file: PathLike = "") -> None:
        self._model, self._parameters = prog_file, params_file

    def set_prog_file(self, prog_file: PathLike) -> None:
        self._model = prog_file

    def set_params_file(self, params_file: PathLike) -> None:
        self._parameters = params_file

    def prog_file(self) -> str:
        return str(self._model)

    def params_file(self) -> str:
        return str(self._parameters)

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        self._threads = threads if threads > 0 else None

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int = 0, device_id: int = 0, *_: Any
    ) -> None:
        CUDAPlace(device_id)  # which warns once

    def use_gpu(self) -> bool:
        return False

    def _hint(self, *_: Any, **__: Any) -> None:
        """It tunes Paddle's own engine, and changes no result."""

    delete_pass = disable_glog_info = disable_gpu = disable_mkldnn = disable_onednn = _hint
    enable_memory_optim = enable_mkldnn = enable_onednn = enable_tensorrt_engine = _hint
    enable_new_executor = enable_new_ir = set_mkldnn_cache_capacity = _hint
    switch_ir_optim = switch_specify_input_names = switch_use_feed_fetch_ops = _hint


class Handle:
    """Holds an input or an output of a predictor."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._array: Array | None = None

    def name(self) -> str:
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """As in Paddle, the array that is copied in decides the shape."""

    def copy_from_cpu(self, data: Array) -> None:
        self._array = np.array(data)

    def copy_to_cpu(self) -> Array:
        return self._values().copy()

    def shape(self) -> list[int]:
        return list(self._values().shape)

    def _values(self) -> Array:
        if self._array is None:
            raise ValueError(f"{self._name} has no value yet: copy the inputs in, and then run")
        return self._array


class Predictor:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._inputs = {name: Handle(name) for name in network.inputs}
        self._outputs = {name: Handle(name) for name in network.outputs}

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_handle(self, name: str) -> Handle:
        return self._inputs[one_of("the input", name, self._inputs)]

    def get_output_handle(self, name: str) -> Handle:
        return self._outputs[one_of("the output", name, self._outputs)]

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Runs on what the handles hold, or takes arrays and returns tensors."""
        given = [x._values() for x in self._inputs.values()] if inputs is None else inputs
        results = self._network(*given)
        arrays = results if isinstance(results, tuple) else [results]
        for handle, array in zip(self._outputs.values(), arrays, strict=True):
            handle._array = array
        return True if inputs is None else list(map(Tensor.holding, arrays))

    def clone(self) -> "Predictor":
        return Predictor(copy.copy(self._network))

    def clear_intermediate_tensor(self) -> None:
        """A hint. No run keeps any."""

    try_shrink_memory = clear_intermediate_tensor


def create_predictor(config: Config) -> Predictor:
    network = load_network(config.prog_file(), config.params_file() or None, takes_any_size=True)
    return Predictor(network.with_threads(config._threads))


__getattr__ = refuse_other_names(__name__)
