// Memory, threads and the CPU.
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "kernels/instruction_sets.h"
#include "platform/cpu.h"
#include "platform/fingerprint.h"
#include "platform/threads.h"

namespace convolt {
namespace {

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

const PyType_Slot kStorageSlots[] = {
    {Py_bf_getbuffer, reinterpret_cast<void*>(Storage::get_buffer)}, {0, nullptr}};

void use_team(std::uintptr_t parallel, std::uintptr_t thread_number, int threads) {
  use_openmp({reinterpret_cast<decltype(OpenMp::parallel)>(parallel),
              reinterpret_cast<decltype(OpenMp::thread_number)>(thread_number), threads});
}

std::uint64_t fingerprint_array(nb::handle array) {
  const BorrowedArray borrowed(array);
  const Buffer buffer = borrowed.buffer();
  const WithoutGil unlocked;
  return fingerprint(buffer.data, buffer.bytes);
}

std::vector<const char*> instruction_set_names() {
  std::vector<const char*> names;
  for (const InstructionSet* set : instruction_sets()) names.push_back(set->name);
  return names;
}

}  // namespace

void bind_system(nb::module_& module) {
  nb::class_<Storage>(module, "Storage", nb::type_slots(kStorageSlots)).def(nb::init<Index>());
  module.attr("SMALLEST_RECYCLED_BLOCK") = kSmallestRecycledBlock;
  module.def("recycled_bytes", recycled_bytes);
  module.def("release_recycled", release_recycled);
  module.def("fingerprint", fingerprint_array);

  module.attr("MAX_THREADS") = kMaxThreads;
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("exchange_own_thread_count", exchange_own_thread_count);
  module.def("use_team", use_team);

  module.def("cpu_quota", cpu_quota);
  module.def("cache_sizes",
             [] { return std::tuple(caches().l1, caches().l2, caches().last_level); });
  module.def("instruction_set", [] { return instruction_set().name; });
  module.def("instruction_sets", instruction_set_names);
}

}  // namespace convolt
