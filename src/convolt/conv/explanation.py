"""What a layer would do with an input, and why."""

from typing import NamedTuple

from convolt.arrays import Shape
from convolt.backends.cpu.dense import DenseConvolution


class _Fields(NamedTuple):
    algorithm: str
    """`"direct"`, `"winograd"` or `"fft"`, and on a GPU `"triton"` or `"cudnn"`."""
    kernel: str
    """The form of the algorithm, such as `"depthwise"` or `"winograd6"`."""
    instruction_set: str
    """Such as `"avx2"`, or `"cuda"`."""
    output_shape: Shape
    """The shape of the result."""
    flops: int
    """The operations of direct summation, whatever the algorithm."""
    workspace: int
    """Bytes of scratch memory per thread."""
    packed_weights: int
    """Bytes that the weights take once packed."""
    schedule: str
    """The tiling, in words."""
    estimates: dict[str, float]
    """The cost model's cycles on one core for each kernel that it weighed, the cheapest first."""


class Explanation(_Fields):
    """How a layer would compute one input, as `Conv2d.explain` returns it. Print it to read it."""

    # It is no field of the tuple, so that code which unpacks one keeps working.
    tasks: int = 0
    """The number of pieces that the threads share, at the current thread count. 0 on a GPU."""

    @classmethod
    def of(cls, convolution: DenseConvolution) -> "Explanation":
        """Describes the kernel that the CPU backend has chosen."""
        native = convolution.native
        algorithm, kernel, *_ = native.candidates[0]
        explanation = cls(
            algorithm,
            kernel,
            native.instruction_set,
            convolution.output_shape,
            convolution.geometry.flops,
            native.workspace_bytes,
            native.packed_bytes,
            native.tiling,
            {name: cycles for _, name, cycles, _ in native.candidates},
        )
        explanation.tasks = native.task_count
        return explanation

    @property
    def reason(self) -> str:
        """Why this kernel was chosen, in words."""
        if len(self.estimates) < 2:
            return "no other algorithm suits this geometry, size and request"
        (_, least), *others = self.estimates.items()
        compared = ", ".join(f"{name} {cycles / least:.2f}x" for name, cycles in others)
        return f"the cheapest estimate, {least:,.0f} cycles; against {compared}"

    def __str__(self) -> str:
        return (
            f"algorithm: {self.algorithm} ({self.kernel}) on {self.instruction_set}\n"
            f"why: {self.reason}\n"
            f"schedule: {self.schedule}\n"
            f"tasks: {self.tasks}\n"
            f"output: {self.output_shape}, {self.flops:,} FLOPs\n"
            f"workspace: {self.workspace:,} bytes per thread\n"
            f"packed weights: {self.packed_weights:,} bytes"
        )
