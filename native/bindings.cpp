// The one file that knows Python. Callers pass validated arguments, but every buffer's size is
// checked here too, so no mistake above can reach outside an array.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "machine.h"
#include "plan.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace convolt {
namespace {

class WithoutGil {
 public:
  WithoutGil() = default;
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
  PyThreadState* state_ = PyEval_SaveThread();
};

// Borrows the bytes of a dense, aligned array. None is a null pointer.
class Buffer {
 public:
  Buffer(nb::handle array, Index elements, Type type, int flags = PyBUF_SIMPLE) {
    if (array.is_none() && !(flags & PyBUF_WRITABLE)) return;
    if (PyObject_GetBuffer(array.ptr(), &view_, flags)) throw nb::python_error();
    if (view_.len != elements * size_of(type) || std::uintptr_t(view_.buf) % size_of(type)) {
      PyBuffer_Release(&view_);
      throw std::invalid_argument("an array does not have the planned size or alignment");
    }
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  void* data() const { return view_.buf; }

 private:
  Py_buffer view_{};
};

// Packed weights, with the arrays that they came from.
struct Packed {
  Buffer weight, bias;
  std::string packing;
  Memory memory;

  Packed(const Problem& problem, nb::handle weight_array, nb::handle bias_array)
      : weight(weight_array, problem.filters * problem.depth(), problem.type),
        bias(bias_array, problem.filters, problem.type) {}
  Parameters parameters() const { return {weight.data(), bias.data()}; }
};

struct BoundPlan {
  Problem problem;
  Plan plan;
  // Everything that the packed form depends on.
  std::string packing;

  BoundPlan(const Problem& given, const InstructionSet& set, const Request& request)
      : problem(given), plan(given, set, request), packing(plan.algorithm().packing()) {
    for (const Index size :
         {problem.filters, problem.groups, problem.depth(), size_of(problem.type)}) {
      packing += ", " + std::to_string(size);
    }
    packing += set.name;
  }

  Packed* pack(nb::handle weight, nb::handle bias) const {
    auto packed = std::make_unique<Packed>(problem, weight, bias);
    packed->packing = packing;
    {
      const WithoutGil unlocked;
      packed->memory = plan.pack(packed->parameters());
    }
    return packed.release();
  }

  void run(const Packed& packed, nb::handle x, nb::handle out) const {
    if (packed.packing != packing) throw std::invalid_argument("weights packed for another plan");
    const Buffer input(x, elements(problem.input_shape()), problem.type);
    const Buffer output(out, elements(problem.output_shape()), problem.type, PyBUF_WRITABLE);
    const WithoutGil unlocked;
    plan.run(packed.parameters(), packed.memory, input.data(), output.data());
  }
};

// Size, taps, stride, dilation, and the padding before and after.
using DimensionTuple = std::array<Index, 6>;

void construct_plan(BoundPlan* self, Index images, Index channels, Index filters, Index groups,
                    DimensionTuple rows, DimensionTuple columns, int itemsize, bool channels_last,
                    Activation::Kind activation, double parameter, const std::string& algorithm,
                    bool packs_each_call, const std::string& set_name) {
  const auto dimension = [](const DimensionTuple& d) {
    return Dimension{d[0], d[1], d[2], d[3], d[4], d[5]};
  };
  Problem problem{images,
                  channels,
                  filters,
                  groups,
                  dimension(rows),
                  dimension(columns),
                  Type(itemsize),
                  {},
                  {},
                  {activation, parameter}};
  problem.make_contiguous(channels_last);
  const InstructionSet& set =
      set_name.empty() ? default_instruction_set() : instruction_set(set_name);
  new (self) BoundPlan(problem, set, {algorithm, packs_each_call});
}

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

  nb::enum_<Activation::Kind>(module, "Activation")
      .value("none", Activation::none)
      .value("relu", Activation::relu)
      .value("relu6", Activation::relu6)
      .value("leaky_relu", Activation::leaky_relu)
      .value("sigmoid", Activation::sigmoid)
      .value("tanh", Activation::tanh)
      .value("swish", Activation::swish)
      .value("hard_swish", Activation::hard_swish)
      .value("mish", Activation::mish)
      .value("gelu", Activation::gelu)
      .value("elu", Activation::elu)
      .value("softplus", Activation::softplus);

  nb::class_<Packed>(module, "Packed");

  nb::class_<BoundPlan>(module, "Plan")
      .def("__init__", construct_plan)
      .def("pack", &BoundPlan::pack, "weight"_a, "bias"_a.none())
      .def("run", &BoundPlan::run)
      .def_ro("packing", &BoundPlan::packing)
      .def_prop_ro("instruction_set",
                   [](const BoundPlan& self) { return self.plan.instruction_set().name; })
      .def_prop_ro("schedule",
                   [](const BoundPlan& self) { return self.plan.algorithm().describe(); })
      .def_prop_ro("packed_bytes",
                   [](const BoundPlan& self) { return self.plan.algorithm().packed_bytes(); })
      .def_prop_ro("workspace_bytes",
                   [](const BoundPlan& self) { return self.plan.algorithm().workspace_bytes(); })
      .def_prop_ro("candidates", [](const BoundPlan& self) {
        std::vector<std::tuple<const char*, const char*, double, double>> rows;
        for (const Candidate& one : self.plan.candidates()) {
          rows.emplace_back(one.algorithm, one.kernel, one.cycles, one.packing_cycles);
        }
        return rows;
      });

  nb::class_<Storage>(module, "Storage", nb::type_slots(storage_slots)).def(nb::init<Index>());
  module.attr("SMALLEST_RECYCLED_BLOCK") = kSmallestRecycledBlock;
  module.def("recycled_bytes", recycled_bytes);

  module.attr("MOST_THREADS") = kMostThreads;
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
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
