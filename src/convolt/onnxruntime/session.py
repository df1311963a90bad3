"""`InferenceSession`, as a thin wrapper of a network."""

import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convolt.compat.refusals import refuse_arguments
from convolt.errors import error_context
from convolt.io.protobuf import DAMAGED, Message
from convolt.ir.ops.sequences import is_sequence, item_dtype
from convolt.onnx import name_and_source
from convolt.onnx.model import OnnxModel
from convolt.onnx.ports import declaration
from convolt.onnx.tensors import name_of
from convolt.onnxruntime import errors
from convolt.onnxruntime.options import Refusing, RunOptions, SessionOptions
from convolt.onnxruntime.queries import CPU_PROVIDER
from convolt.runtime.network import Port

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]

_Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    _sizes: tuple[int | str | None, ...]

    @property
    def shape(self) -> list[int | str | None]:
        """A free size is its name, or None if it has none."""
        return list(self._sizes)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    """What a model says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession(Refusing):
    """A loaded model. Any number of threads may run it at once.

    Args:
        path_or_bytes: An ONNX file, or its bytes.
        sess_options: Its `intra_op_num_threads` is honoured.
        providers: Any but the CPU's gives a warning, once.
        provider_options: Hints, which change nothing.

    Raises:
        NoSuchFile: The file does not exist.
        InvalidProtobuf: It is no ONNX model.
        Fail: The model is wrong, or needs something that convolt lacks.
        NotImplementedError: An option asks for something that convolt does not offer.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _Providers = None,
        provider_options: object = None,
        **kwargs: object,
    ) -> None:
        options = self._options = sess_options or SessionOptions()
        # ONNX Runtime ignores keywords that it does not know, so programs pass their own along.
        refuse_arguments(
            "InferenceSession",
            enable_profiling=options.enable_profiling or None,
            optimized_model_filepath=options.optimized_model_filepath or None,
            read_config_from_model=kwargs.get("read_config_from_model"),
        )
        self.set_providers(providers)
        name, source = name_and_source(path_or_bytes)
        try:
            with error_context(name):
                model = OnnxModel(source)
                network = model.network(name)
                declared, self._metadata = model.values("input", "output"), _metadata(model)
                self._inputs, self._outputs, self._initializers = (
                    [_argument(key, port, declared[key]) for key, port in ports.items()]
                    for ports in (network.inputs, network.outputs, network.optional_inputs)
                )
        except FileNotFoundError as error:
            raise errors.NoSuchFile(f"{name} does not exist") from error
        except ValueError as error:
            kind = errors.InvalidProtobuf if DAMAGED in str(error) else errors.Fail
            raise kind(str(error)) from error
        self._network = network.with_threads(max(options.intra_op_num_threads, 0) or None)
        self._ports = network.inputs | network.optional_inputs

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Runs the model.

        Args:
            output_names: Those to return. None or an empty list stands for all.
            input_feed: An array or nested lists for each input. An array must have its dtype.
            run_options: If its `terminate` is set, the run fails.

        Returns:
            A new array for each output.

        Raises:
            ValueError: An input is missing.
            InvalidArgument: A name, a dtype, a shape or a value does not fit the model.
            Fail: The run was told to end.
        """
        network = self._network
        if missing := [name for name in network.inputs if name not in input_feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(input_feed)})."
            )
        for name in output_names or ():
            if name not in network.outputs:
                raise errors.InvalidArgument(f"no output is named {name!r}")
        if run_options and run_options.terminate:
            raise errors.Fail("the run was told to terminate")
        try:
            results = network({name: self._fed(name, x) for name, x in input_feed.items()})
        except (TypeError, ValueError) as error:
            raise errors.InvalidArgument(str(error)) from error
        if len(network.outputs) == 1:
            return [results] * len(output_names or network.outputs)
        return [results[name] for name in output_names] if output_names else list(results)

    def _fed(self, name: str, values: Any) -> Any:
        if name not in self._ports:
            raise ValueError(f"no input is named {name!r}")
        dtype = self._ports[name].dtype
        if is_sequence(dtype):
            return values
        if not isinstance(values, np.ndarray):
            return np.asarray(values, dtype)
        if values.dtype != dtype:
            raise TypeError(f"input {name!r} has dtype {values.dtype}, expected {dtype}")
        return values

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that a run must give."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """Returns the outputs."""
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the weights that a run may give."""
        return list(self._initializers)

    def get_modelmeta(self) -> ModelMetadata:
        """Returns what the model says of itself."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        """Returns the options that it was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """Returns the CPU's provider."""
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Returns no options, for the CPU's provider."""
        return {CPU_PROVIDER: {}}

    def set_providers(self, providers: _Providers = None, provider_options: object = None) -> None:
        """Stays on the CPU, and warns once if asked for anything else."""
        listed = [providers] if isinstance(providers, str) else providers or ()
        names = {one if isinstance(one, str) else one[0] for one in listed} - {CPU_PROVIDER}
        if names:
            _warn_of(", ".join(sorted(names)))

    def disable_fallback(self) -> None:
        """Does nothing, since there is only one provider."""

    enable_fallback = disable_fallback


@functools.cache
def _warn_of(providers: str) -> None:
    warnings.warn(f"convolt does not offer {providers}, and runs on the CPU", stacklevel=4)


def _argument(name: str, port: Port, value: Message) -> NodeArg:
    if is_sequence(port.dtype):
        return NodeArg(name, f"seq(tensor({name_of(item_dtype(port.dtype))}))", ())
    declared, inferred = declaration(value).sizes, port.shape or ()
    sizes = inferred if declared is None else tuple(declared)
    if declared and len(declared) == len(inferred):
        pairs = zip(declared, inferred, strict=True)
        sizes = tuple(
            one if isinstance(one, int) or known is None else known for one, known in pairs
        )
    return NodeArg(name, f"tensor({name_of(port.dtype)})", sizes)


def _metadata(model: OnnxModel) -> ModelMetadata:
    message, graph = model.message, model.graph
    return ModelMetadata(
        producer_name=message.text("producer_name"),
        graph_name=graph.text("name"),
        domain=message.text("domain"),
        description=message.text("doc_string"),
        graph_description=graph.text("doc_string"),
        version=message.integer("model_version") if message.parts("model_version") else 2**63 - 1,
        custom_metadata_map=model.metadata(),
    )
