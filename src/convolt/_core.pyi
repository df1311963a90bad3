import enum
from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

MAX_THREADS: int
SMALLEST_RECYCLED_BLOCK: int

class Function(enum.Enum):
    none = 0
    relu = 1
    relu6 = 2
    leaky_relu = 3
    sigmoid = 4
    tanh = 5
    swish = 6
    hard_swish = 7
    mish = 8
    gelu = 9
    elu = 10
    softplus = 11
    absolute = 12
    erf = 13
    exp = 14
    sqrt = 15
    add = 16
    subtract = 17
    multiply = 18
    divide = 19
    maximum = 20
    minimum = 21
    gate = 22
    log = 23
    floor = 24
    ceil = 25
    rint = 26
    less = 27
    less_equal = 28
    equal = 29
    gate_not = 30
    bit_or = 31
    row_sum = 32
    row_maximum = 33

class DType(enum.Enum):
    float16 = 0
    float32 = 1
    float64 = 2
    uint8 = 3
    int8 = 4
    uint16 = 5
    int16 = 6
    uint32 = 7
    int32 = 8
    uint64 = 9
    int64 = 10

@final
class Border(enum.Enum):
    constant = 0
    nearest = 1
    reflect = 2
    mirror = 3
    wrap = 4

def run_filter(
    x: tuple[object, DType, bool],
    out: tuple[object, DType, bool],
    *,
    borders: Sequence[Border],
    origin: Sequence[int],
    passes: Sequence[tuple[Sequence[int], object]],
    accumulator: DType,
    fill: float,
    nudge: float,
    skips_zeros: bool,
    rounds_each_pass: bool,
    instruction_set: str,
) -> None:
    """Filters an array whose last axis holds the channels of a pixel.

    Each array comes with its dtype, and with whether its bytes are swapped. A pass is a kernel's
    shape, and its weights in float64 or else None for a mean.
    """

@final
class Quantization:
    """What ir.ops.quantization.Requantization describes. A rounding is (zero point, low, high)."""

    def __init__(
        self,
        *,
        zero_point: int,
        largest_sum: int,
        rounding: Sequence[int],
        table: Sequence[int] | None,
        sum_scales: Sequence[float],
        sum_zero_points: Sequence[int],
        sum_rounding: Sequence[int],
    ) -> None: ...

@final
class ConvolutionProblem:
    """What a convolution computes, apart from how. Strides are in elements.

    `rows` and `columns` are (size, taps, stride, dilation, padding before, padding after).
    `input_strides` and `output_strides` are (image, channel, row, column), whatever the layout.
    `weight_strides` are (group, filter within its group, channel, row, column).
    `other_weight_bytes` is the size of the weights that are read between two runs of this layer.
    The bias has the weights' dtype, and a residual has the output's dtype and strides.

    Raises:
        ValueError: The geometry is unsound, or no kernel serves this combination of dtypes.
    """

    def __init__(
        self,
        *,
        images: int,
        channels: int,
        filters: int,
        groups: int,
        rows: Sequence[int],
        columns: Sequence[int],
        input_dtype: DType,
        weight_dtype: DType,
        output_dtype: DType,
        input_strides: Sequence[int],
        output_strides: Sequence[int],
        weight_strides: Sequence[int],
        reverses_taps: bool,
        activation: Function,
        activation_parameter: float,
        other_weight_bytes: int,
        quantization: Quantization | None = None,
    ) -> None: ...

@final
class PackedWeights:
    """Weights and a bias, laid out for every convolution that has the same `packing_key`.

    Winograd and FFT may also read the original arrays, so those must not change meanwhile.
    """

@final
class Convolution:
    """A problem with its algorithm and tiling chosen. An empty `instruction_set` is the default.

    Raises:
        ValueError: The algorithm cannot serve the problem.
    """

    def __init__(
        self,
        problem: ConvolutionProblem,
        algorithm: str,
        packs_each_call: bool,
        instruction_set: str,
    ) -> None: ...
    def pack(self, weight: NDArray[Any], bias: NDArray[Any] | None) -> PackedWeights: ...
    def run(self, packed: PackedWeights, x: NDArray[Any], out: NDArray[Any], /) -> None: ...
    @property
    def packing_key(self) -> str: ...
    @property
    def takes_residual(self) -> bool: ...
    @property
    def adds_in_place(self) -> bool:
        """Whether the residual may be the output itself."""
    @property
    def instruction_set(self) -> str: ...
    @property
    def tiling(self) -> str: ...
    @property
    def task_count(self) -> int: ...
    @property
    def packed_bytes(self) -> int: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def candidates(self) -> list[tuple[str, str, float, float]]:
        """The algorithm, kernel, cycles and packing cycles of each. The chosen one is first."""

@final
class WeightGradient:
    """The gradient of a problem's weights, with its algorithm and tiling chosen."""

    def __init__(
        self, problem: ConvolutionProblem, algorithm: str, instruction_set: str
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def candidates(self) -> list[tuple[str, float, int, int, int, int]]:
        """The kernel, its cycles, a task's filters and channels, the blocks and their parts."""

# A buffer's number or a constant array, then the offset, dtype and strides, in elements.
_Operand = tuple[int | NDArray[Any], int, DType, Sequence[int]]
# Along one axis: where each output's taps start, the input element of each tap, and its weight.
_TapTable = tuple[Sequence[int], Sequence[int], Sequence[float]]
# The start and the stop along each axis of an operand.
_Region = Sequence[tuple[int, int]]

@final
class ConvolutionInstruction:
    """Computes `out = activation(convolution(x) + bias + residual)`.

    The operands have the strides of the problem, and their own are not read. `weights` are packed
    already, or a weight and a bias to pack on every run, or an index into the `packed` of `run`.
    """

    def __init__(
        self,
        *,
        convolution: Convolution,
        weights: PackedWeights | tuple[_Operand, _Operand | None] | int,
        x: _Operand,
        out: _Operand,
        residual: _Operand | None = None,
    ) -> None: ...

@final
class WeightGradientInstruction:
    """Computes the weights' gradient from the output's. The strides are those of the problem."""

    def __init__(
        self, *, weight_gradient: WeightGradient, x: _Operand, gradient: _Operand, out: _Operand
    ) -> None: ...

@final
class MapInstruction:
    """Applies element-wise functions to operands of one shape, which has at least two axes.

    Values are numbered: first the inputs, then temporaries. Each entry of `code` is (function,
    first argument, second argument, target), and the last gives the result. A `reduction` of `add`
    or `maximum` folds it along whichever of the last two axes has an output stride of zero.
    """

    def __init__(
        self,
        *,
        shape: Sequence[int],
        inputs: Sequence[_Operand],
        out: _Operand,
        code: Sequence[tuple[Function, int, int, int]],
        reduction: Function,
        table: Sequence[int] = (),
    ) -> None: ...

@final
class ResampleInstruction:
    """Pools or resizes: an output is the weighted sum of its taps, or their maximum.

    The operands are (images, rows, columns, channels), with adjacent channels.
    """

    def __init__(
        self,
        *,
        images: int,
        channels: int,
        rows: _TapTable,
        columns: _TapTable,
        x: _Operand,
        out: _Operand,
        takes_max: bool,
    ) -> None: ...

@final
class MaxPoolGradientInstruction:
    """Adds each window's gradient to the first of its largest inputs.

    `x` and `out` are (images, height, width, channels), with equal strides and adjacent channels.
    """

    def __init__(
        self,
        *,
        images: int,
        channels: int,
        height: int,
        width: int,
        rows: _TapTable,
        columns: _TapTable,
        x: _Operand,
        gradient: _Operand,
        out: _Operand,
    ) -> None: ...

_Instruction = (
    ConvolutionInstruction
    | WeightGradientInstruction
    | MapInstruction
    | ResampleInstruction
    | MaxPoolGradientInstruction
)

@final
class Program:
    """Instructions that run in order, in one parallel region and without the GIL.

    Raises:
        ValueError: An instruction is malformed, or reaches outside a constant.
    """

    def __init__(self, instructions: Sequence[_Instruction], instruction_set: str = "") -> None: ...
    def run(
        self,
        buffers: Sequence[object],
        timed: bool = False,
        packed: Sequence[object] = (),
        threads: int = 0,
    ) -> list[float]:
        """Returns the seconds of each instruction if `timed`, and otherwise nothing.

        Entries of `buffers` and `packed` that no instruction names are not read.
        """
    def repeat(
        self, buffers: Sequence[object], times: int, offsets: Sequence[int], advances: Sequence[int]
    ) -> None:
        """Runs so many times. Each buffer starts at its offset in bytes, which then advances."""
    def time_tasks(
        self, buffers: Sequence[object], packed: Sequence[object], threads: int
    ) -> list[tuple[float, int, list[float]]]:
        """Cuts each instruction as for so many threads, but runs all tasks on this one.

        For each it returns the seconds outside its tasks, the threads that it is worth, and the
        seconds of each task.
        """
    def task_count(self, instruction: int) -> int: ...
    def output_region(self, instruction: int, task: int) -> list[tuple[int, int]]:
        """The smallest region that holds all outputs of a task."""
    def input_region(
        self, instruction: int, output: _Region, input: int = 0
    ) -> list[tuple[int, int]]:
        """The region of an input that a region of the output depends on.

        A convolution's axes are (image, channel, row, column), and its inputs are `x` and the
        residual. A gradient's inputs are `x` and `gradient`.
        """
    def is_fusible(self, instruction: int) -> bool:
        """Whether each task reads only its input regions, and leaves its outputs final."""

class Interpolation(enum.Enum):
    nearest = 0
    linear = 1
    cubic = 2

# The arrays of these three are dense and not empty. native/routines/ describes them.
def suppress(
    boxes: NDArray[Any],
    scores: NDArray[Any],
    kept: NDArray[Any],
    kept_counts: NDArray[Any],
    *,
    dtype: DType,
    shape: Sequence[int],
    max_kept: int,
    max_overlap: float,
    min_score: float | None,
    distance_power: float | None,
) -> None: ...
def sample_points(
    x: NDArray[Any],
    coordinates: NDArray[Any],
    weights: NDArray[Any] | None,
    out: NDArray[Any],
    *,
    dtype: DType,
    sizes: Sequence[int],
    out_shape: Sequence[int],
    interpolation: Interpolation,
    border: Border,
    instruction_set: str,
) -> None: ...
def align_regions(
    x: NDArray[Any],
    boxes: NDArray[Any],
    image_indices: NDArray[Any],
    out: NDArray[Any],
    *,
    dtype: DType,
    x_shape: Sequence[int],
    regions: int,
    bins: Sequence[int],
    samples: int,
    instruction_set: str,
) -> None: ...

@final
class Storage:
    def __init__(self, size: int, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def recycled_bytes() -> int: ...
def release_recycled() -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def exchange_own_thread_count(count: int, /) -> int: ...
def use_team(parallel: int, thread_number: int, threads: int, /) -> None: ...
def fingerprint(array: NDArray[Any], /) -> int: ...
def cpu_quota(root: str, /) -> int: ...
def cache_sizes() -> tuple[int, int, int]: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
