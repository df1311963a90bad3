// The one file that knows Python. Callers pass validated arguments, but every buffer's size is
// checked here too, so no mistake above can reach outside an array.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>
#include <unistd.h>

#include <deque>

#include "fingerprint.h"
#include "machine.h"
#include "steps/program.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace convolt {
namespace {

// The only one on which Python runs signal handlers.
std::atomic<unsigned long> main_thread = 0;

void find_main_thread() {
  static constexpr auto note = [] { main_thread = PyThread_get_thread_ident(); };
  // Whichever thread imports this module, a pending call runs on the main one.
  Py_AddPendingCall([](void*) { return note(), 0; }, nullptr);
  pthread_atfork(nullptr, nullptr, note);
}

// On the main thread, signal handlers still get their turn. One that raises interrupts the work,
// and its exception then stays set.
class WithoutGil {
 public:
  explicit WithoutGil(bool may_take_long = true) {
    if (may_take_long && PyThread_get_thread_ident() == main_thread)
      watch_.emplace(run_signal_handlers, state_);
  }
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // At exit, Python before 3.14 ends a daemon thread by unwinding it, which would abort here.
      // Later versions make it wait, and so do we.
      for (;;) pause();
    }
  }

 private:
  static bool run_signal_handlers(void* state) {
    PyEval_RestoreThread(static_cast<PyThreadState*>(state));
    const bool raised = PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    return raised;
  }

  PyThreadState* state_ = PyEval_SaveThread();
  std::optional<Watch> watch_;
};

// Borrows the bytes of a dense, aligned array. None is a null pointer.
class Buffer {
 public:
  Buffer(nb::handle array, Index bytes, Type alignment, bool written = false) {
    if (array.is_none() && !written) return;
    if (PyObject_GetBuffer(array.ptr(), &view_, written ? PyBUF_WRITABLE : PyBUF_SIMPLE)) {
      throw nb::python_error();
    }
    if (view_.len < bytes || std::uintptr_t(view_.buf) % size_of(alignment)) {
      PyBuffer_Release(&view_);
      throw std::invalid_argument("an array does not have the planned size or alignment");
    }
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  std::byte* data() const { return static_cast<std::byte*>(view_.buf); }
  Index size() const { return view_.len; }

 private:
  Py_buffer view_{};
};

using Sizes = std::vector<Index>;

Sizes sizes(const Axes& axes) { return {axes.image, axes.channel, axes.row, axes.column}; }

// The shape and the strides of one of a problem's arrays.
struct Layout {
  Sizes shape, strides;

  static Layout input(const Problem& p) { return {sizes(p.input_shape()), sizes(p.input_strides)}; }
  static Layout output(const Problem& p) {
    return {sizes(p.output_shape()), sizes(p.output_strides)};
  }
  static Layout weight(const Problem& p) {
    const Axes& step = p.weight_strides;
    return {{p.groups, p.group_filters(), p.group_channels(), p.rows.taps, p.columns.taps},
            {p.group_stride, step.image, step.channel, step.row, step.column}};
  }

  Index bytes(Type type) const { return extent({.type = type, .strides = strides}, shape); }
};

// Packed weights, with the arrays that they came from if late packing or a repair could need those.
struct Packed {
  std::optional<Buffer> weight, bias;
  std::string packing;
  std::shared_ptr<const Memory> memory;

  Parameters parameters() const {
    return weight ? Parameters{weight->data(), bias->data()} : Parameters{};
  }
};

struct BoundPlan {
  Problem problem;
  std::shared_ptr<const Plan> plan;
  // Everything that the packed form depends on.
  std::string packing = plan->algorithm().packing();
  Index input_bytes = Layout::input(problem).bytes(problem.type);
  Index output_bytes = Layout::output(problem).bytes(problem.type);
  Index weight_bytes = Layout::weight(problem).bytes(problem.type);
  // A tiny call would notice the watch for signals. This bound is under a millisecond.
  bool may_take_long = plan->candidates()[0].cycles + plan->candidates()[0].packing_cycles > 1e6;

  BoundPlan(const Problem& given, const InstructionSet& set, const Request& request)
      : problem(given), plan(std::make_shared<Plan>(given, set, request)) {
    // The strides count, since a repair reads the weights themselves.
    const auto [shape, strides] = Layout::weight(problem);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      packing += ", " + std::to_string(shape[axis]) + " by " + std::to_string(strides[axis]);
    }
    for (const Index size : {Index(problem.reverses_taps), size_of(problem.type)}) {
      packing += ", " + std::to_string(size);
    }
    packing += set.name;
  }

  Packed* pack(nb::handle weight, nb::handle bias) const {
    auto packed = std::make_unique<Packed>();
    packed->weight.emplace(weight, weight_bytes, problem.type);
    packed->bias.emplace(bias, problem.filters * size_of(problem.type), problem.type);
    packed->packing = packing;
    {
      const WithoutGil unlocked(may_take_long);
      packed->memory = std::make_shared<Memory>(plan->pack(packed->parameters()));
    }
    if (!plan->may_repair()) packed->weight.reset(), packed->bias.reset();
    return packed.release();
  }

  void check(const Packed& packed) const {
    if (packed.packing != packing) throw std::invalid_argument("weights packed for another plan");
  }

  void run(const Packed& packed, nb::handle x, nb::handle out) const {
    check(packed);
    const Buffer input(x, input_bytes, problem.type), output(out, output_bytes, problem.type, true);
    const WithoutGil unlocked(may_take_long);
    plan->run(packed.parameters(), *packed.memory, input.data(), output.data());
  }
};

struct BoundGradientPlan {
  Problem problem;
  std::shared_ptr<const GradientPlan> plan;
};

const InstructionSet& named_or_default(const std::string& name) {
  return name.empty() ? default_instruction_set() : instruction_set(name);
}

// Size, taps, stride, dilation, and the padding before and after.
using DimensionTuple = std::array<Index, 6>;

// The strides are the input's and the output's. The weights' begin with the group's.
void construct_problem(Problem* self, Index images, Index channels, Index filters, Index groups,
                       DimensionTuple rows, DimensionTuple columns, int itemsize,
                       bool channels_last, Function activation, double parameter,
                       std::optional<std::array<Index, 8>> strides,
                       std::optional<std::array<Index, 5>> weight_strides, bool reverses_taps,
                       Index rival_bytes) {
  const auto dimension = [](const DimensionTuple& d) {
    return Dimension{d[0], d[1], d[2], d[3], d[4], d[5]};
  };
  Problem problem;
  problem.images = images, problem.channels = channels;
  problem.filters = filters, problem.groups = groups;
  problem.rows = dimension(rows), problem.columns = dimension(columns);
  problem.type = Type(itemsize), problem.activation = {activation, parameter};
  problem.reverses_taps = reverses_taps, problem.rival_bytes = rival_bytes;
  problem.make_contiguous(channels_last);
  if (strides) {
    const auto& s = *strides;
    problem.input_strides = {s[0], s[1], s[2], s[3]};
    problem.output_strides = {s[4], s[5], s[6], s[7]};
  }
  if (weight_strides) {
    const auto& s = *weight_strides;
    problem.group_stride = s[0], problem.weight_strides = {s[1], s[2], s[3], s[4]};
  }
  new (self) Problem(problem);
}

// A buffer's number or a constant array, then the offset, the item size and the strides.
using OperandTuple = std::tuple<nb::object, Index, int, Sizes>;
// The start of each output's taps, their cells, and their weights.
using TableTuple = std::tuple<Sizes, Sizes, std::vector<double>>;

class BoundProgram {
 public:
  explicit BoundProgram(const std::string& set_name) : set_(named_or_default(set_name)) {}
  BoundProgram(const BoundProgram&) = delete;

  // The program keeps `packed` alive.
  void add_convolution(const BoundPlan& plan, const Packed* packed, const OperandTuple& x,
                       const std::optional<OperandTuple>& weight,
                       const std::optional<OperandTuple>& bias,
                       const std::optional<OperandTuple>& residual, const OperandTuple& out) {
    const Problem& problem = plan.problem;
    if (!packed == !weight || (residual && !plan.plan->takes_residual())) {
      throw std::invalid_argument("a convolution has operands that its plan cannot take");
    }
    Convolution step{plan.plan,
                     packed ? packed->memory : nullptr,
                     planned(x, problem, Layout::input(problem)),
                     planned(weight, problem, Layout::weight(problem)),
                     planned(bias, problem, {{problem.filters}, {1}}),
                     planned(residual, problem, Layout::output(problem)),
                     planned(out, problem, Layout::output(problem), true)};
    if (packed) plan.check(*packed);
    if (packed && packed->weight) {
      step.weight.constant = packed->weight->data(), step.bias.constant = packed->bias->data();
    }
    program_.steps.push_back(make_step(std::move(step)));
  }

  void add_weight_gradient(const BoundGradientPlan& plan, const OperandTuple& x,
                           const OperandTuple& gradient, const OperandTuple& out) {
    const Problem& problem = plan.problem;
    auto step = std::make_unique<WeightGradientStep>();
    step->plan = plan.plan;
    step->input = planned(x, problem, Layout::input(problem));
    step->gradient = planned(gradient, problem, Layout::output(problem));
    step->output = planned(out, problem, Layout::weight(problem), true);
    program_.steps.push_back(std::move(step));
  }

  void add_map(const Sizes& shape, const std::vector<OperandTuple>& inputs, const OperandTuple& out,
               const std::vector<std::tuple<Function, Index, Index, Index>>& code,
               Function reduction) {
    Map map{shape, {}, operand(out, shape, true), {}, reduction};
    for (const OperandTuple& input : inputs) map.inputs.push_back(operand(input, shape));
    for (const auto& [function, first, second, target] : code) {
      map.instructions.push_back({function, first, second, target});
    }
    const Kernels& kernels = kernels_for(set_, map.output.type);
    program_.steps.push_back(make_step(std::move(map), kernels));
  }

  // With shares, which have the strides of `x`, come the rows and columns of both.
  void add_resampling(Index images, Index channels, const TableTuple& rows,
                      const TableTuple& columns, const OperandTuple& x, const OperandTuple& out,
                      bool largest,
                      const std::optional<std::tuple<OperandTuple, Index, Index>>& shares) {
    Resampling step{images, channels, {}, {}, {}, {}, largest, {}};
    Sizes from{images, 1, 1, channels}, to = from;
    for (const int axis : {1, 2}) {
      const auto& [starts, cells, weights] = axis == 1 ? rows : columns;
      TapTable& table = axis == 1 ? step.rows : step.columns;
      table.starts = starts;
      for (std::size_t tap = 0; tap < cells.size(); ++tap) {
        table.taps.push_back({cells[tap] * std::get<3>(x).at(axis), weights.at(tap)});
        from[axis] = std::max(from[axis], cells[tap] + 1);
      }
      to[axis] = table.outputs();
    }
    step.input = operand(x, from), step.output = operand(out, to, !shares);
    if (shares) {
      std::tie(std::ignore, step.height, step.width) = *shares;
      step.shares =
          operand(std::get<0>(*shares), {images, step.height, step.width, channels}, true);
      if (step.shares->strides != step.input.strides || step.height < from[1] ||
          step.width < from[2]) {
        throw std::invalid_argument("the shares do not fit the input");
      }
    }
    const Kernels& kernels = kernels_for(set_, step.output.type);
    program_.steps.push_back(make_step(std::move(step), kernels));
  }

  std::vector<double> run(nb::sequence arrays, bool timed) const {
    std::deque<Buffer> borrowed;
    std::vector<std::byte*> buffers;
    for (const auto& [bytes, alignment, written] : program_.needs) {
      const nb::object array = bytes ? nb::object(arrays[buffers.size()]) : nb::none();
      if (bytes && array.is_none()) throw std::invalid_argument("a buffer is missing");
      buffers.push_back(borrowed.emplace_back(array, bytes, alignment, written).data());
    }
    const WithoutGil unlocked;
    return program_.run(buffers.data(), timed);
  }

 private:
  // With the strides of a plan, whatever those that are given.
  Operand planned(const std::optional<OperandTuple>& given, const Problem& problem,
                  const Layout& layout, bool written = false) {
    if (!given) return {};
    const auto& [source, offset, itemsize, strides] = *given;
    return operand({source, offset, size_of(problem.type), layout.strides}, layout.shape, written);
  }

  Operand operand(const OperandTuple& given, const Sizes& shape, bool written = false) {
    const auto& [source, offset, itemsize, strides] = given;
    Operand result{.offset = offset, .type = Type(itemsize), .strides = strides};
    const Index bytes = extent(result, shape);
    if (nb::isinstance<nb::int_>(source)) {
      result.buffer = nb::cast<unsigned>(source);
      program_.require(result, bytes, written);
    } else {
      result.constant = constants_.emplace_back(source, bytes, result.type, written).data();
    }
    return result;
  }

  const InstructionSet& set_;
  Program program_;
  std::deque<Buffer> constants_;
};

// Memory from the free list that NumPy can build an array on.
struct Storage {
  Memory memory;
  Index bytes;

  explicit Storage(Index size) : memory(checked_product({size})), bytes(size) {}

  static int get_buffer(PyObject* self, Py_buffer* view, int flags) {
    const Storage& storage = *nb::inst_ptr<Storage>(self);
    return PyBuffer_FillInfo(view, self, storage.memory.data(), storage.bytes, 0, flags);
  }
};

const PyType_Slot storage_slots[] = {
    {Py_bf_getbuffer, reinterpret_cast<void*>(Storage::get_buffer)}, {0, nullptr}};

}  // namespace
}  // namespace convolt

NB_MODULE(_core, module) {
  using namespace convolt;
  // Daemon threads may hold arrays when the interpreter ends, and that is no leak.
  nb::set_leak_warnings(false);
  find_main_thread();
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const Interrupted&) {  // Python's own exception is set already
    }
  });

  nb::enum_<Function>(module, "Function")
      .value("none", Function::none)
      .value("relu", Function::relu)
      .value("relu6", Function::relu6)
      .value("leaky_relu", Function::leaky_relu)
      .value("sigmoid", Function::sigmoid)
      .value("tanh", Function::tanh)
      .value("swish", Function::swish)
      .value("hard_swish", Function::hard_swish)
      .value("mish", Function::mish)
      .value("gelu", Function::gelu)
      .value("elu", Function::elu)
      .value("softplus", Function::softplus)
      .value("absolute", Function::absolute)
      .value("erf", Function::erf)
      .value("exp", Function::exp)
      .value("sqrt", Function::sqrt)
      .value("add", Function::add)
      .value("subtract", Function::subtract)
      .value("multiply", Function::multiply)
      .value("divide", Function::divide)
      .value("maximum", Function::maximum)
      .value("minimum", Function::minimum)
      .value("gate", Function::gate);

  nb::class_<Packed>(module, "Packed");

  nb::class_<Problem>(module, "Problem").def("__init__", construct_problem);

  nb::class_<BoundPlan>(module, "Plan")
      .def("__init__",
           [](BoundPlan* self, const Problem& problem, const std::string& algorithm,
              bool packs_each_call, const std::string& set) {
             new (self) BoundPlan(problem, named_or_default(set), {algorithm, packs_each_call});
           })
      .def("pack", &BoundPlan::pack, "weight"_a, "bias"_a.none())
      .def("run", &BoundPlan::run)
      .def_ro("packing", &BoundPlan::packing)
      .def_prop_ro("takes_residual",
                   [](const BoundPlan& self) { return self.plan->takes_residual(); })
      .def_prop_ro("adds_in_place",
                   [](const BoundPlan& self) { return self.plan->algorithm().adds_in_place(); })
      .def_prop_ro("instruction_set",
                   [](const BoundPlan& self) { return self.plan->instruction_set().name; })
      .def_prop_ro("schedule",
                   [](const BoundPlan& self) { return self.plan->algorithm().describe(); })
      .def_prop_ro("packed_bytes",
                   [](const BoundPlan& self) { return self.plan->algorithm().packed_bytes(); })
      .def_prop_ro("workspace_bytes",
                   [](const BoundPlan& self) { return self.plan->algorithm().workspace_bytes(); })
      .def_prop_ro("candidates", [](const BoundPlan& self) {
        std::vector<std::tuple<const char*, const char*, double, double>> rows;
        for (const Candidate& one : self.plan->candidates()) {
          rows.emplace_back(one.algorithm, one.kernel, one.cycles, one.packing_cycles);
        }
        return rows;
      });

  nb::class_<BoundGradientPlan>(module, "GradientPlan")
      .def("__init__",
           [](BoundGradientPlan* self, const Problem& problem, const std::string& algorithm,
              const std::string& set) {
             const auto plan =
                 std::make_shared<GradientPlan>(problem, named_or_default(set), algorithm);
             new (self) BoundGradientPlan{problem, plan};
           })
      .def_prop_ro("workspace_bytes",
                   [](const BoundGradientPlan& self) { return self.plan->workspace_bytes(); })
      .def_prop_ro("candidates", [](const BoundGradientPlan& self) {
        std::vector<std::tuple<const char*, double, Index, Index, Index, Index>> rows;
        for (const auto& [kernel, schedule, cycles] : self.plan->candidates()) {
          rows.emplace_back(kernel, cycles, schedule.panels().chunk_filters(),
                            schedule.piece_channels(), schedule.blocks.total,
                            schedule.blocks.parts);
        }
        return rows;
      });

  nb::class_<BoundProgram>(module, "Program")
      .def(nb::init<std::string>(), "instruction_set"_a = "")
      .def("add_convolution", &BoundProgram::add_convolution, "plan"_a, "packed"_a.none(), "x"_a,
           "weight"_a.none(), "bias"_a.none(), "residual"_a.none(), "out"_a, nb::keep_alive<1, 3>())
      .def("add_map", &BoundProgram::add_map)
      .def("add_weight_gradient", &BoundProgram::add_weight_gradient)
      .def("add_resampling", &BoundProgram::add_resampling)
      .def("run", &BoundProgram::run, "buffers"_a, "timed"_a = false);

  nb::class_<Storage>(module, "Storage", nb::type_slots(storage_slots)).def(nb::init<Index>());
  module.attr("SMALLEST_RECYCLED_BLOCK") = kSmallestRecycledBlock;
  module.def("recycled_bytes", recycled_bytes);
  module.def("release_recycled", release_recycled);

  module.attr("MOST_THREADS") = kMostThreads;
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("use_team", [](std::uintptr_t parallel, std::uintptr_t thread_number, int threads) {
    use_team({reinterpret_cast<decltype(Team::parallel)>(parallel),
              reinterpret_cast<decltype(Team::thread_number)>(thread_number), threads});
  });
  module.def("fingerprint", [](nb::handle array) {
    const Buffer buffer(array, 0, Type::float16);
    const WithoutGil unlocked;
    return fingerprint(buffer.data(), buffer.size());
  });
  module.def("cpu_quota", cpu_quota);
  module.def("cache_sizes",
             [] { return std::tuple(caches().first, caches().second, caches().last); });
  module.def("instruction_set", [] { return default_instruction_set().name; });
  module.def("instruction_sets", [] {
    std::vector<const char*> names;
    for (const InstructionSet* set : instruction_sets()) names.push_back(set->name);
    return names;
  });
}
