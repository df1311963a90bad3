"""What a layer would do with an input, and why."""

from typing import NamedTuple

from convolt.arrays import Shape
from convolt.conv.plan import Plan


class Explanation(NamedTuple):
    algorithm: str
    """`"direct"`, `"winograd"` or `"fft"`, and on a GPU `"triton"` or `"cudnn"`."""
    kernel: str
    """The form of the algorithm, such as `"depthwise"` or `"winograd6"`."""
    instruction_set: str
    output_shape: Shape
    flops: int
    """The operations of direct summation, whatever the algorithm."""
    workspace: int
    """Bytes of scratch memory per thread."""
    packed_weights: int
    """Bytes that the weights take once packed."""
    schedule: str
    """The tiles and blocks, in words."""
    estimates: dict[str, float]
    """The cost model's cycles on one core for each kernel that it weighed, the cheapest first."""

    @classmethod
    def of(cls, plan: Plan) -> "Explanation":
        native = plan.native
        algorithm, kernel, *_ = native.candidates[0]
        return cls(
            algorithm,
            kernel,
            native.instruction_set,
            plan.output_shape,
            plan.geometry.flops,
            native.workspace_bytes,
            native.packed_bytes,
            native.schedule,
            {name: cycles for _, name, cycles, _ in native.candidates},
        )

    @property
    def reason(self) -> str:
        if len(self.estimates) < 2:
            return "no other algorithm suits this geometry, size and request"
        (_, least), *others = self.estimates.items()
        rivals = ", ".join(f"{name} {cycles / least:.2f}x" for name, cycles in others)
        return f"the cheapest estimate, {least:,.0f} cycles; against {rivals}"

    def __str__(self) -> str:
        return (
            f"algorithm: {self.algorithm} ({self.kernel}) on {self.instruction_set}\n"
            f"why: {self.reason}\n"
            f"schedule: {self.schedule}\n"
            f"output: {self.output_shape}, {self.flops:,} FLOPs\n"
            f"workspace: {self.workspace:,} bytes per thread\n"
            f"packed weights: {self.packed_weights:,} bytes"
        )
