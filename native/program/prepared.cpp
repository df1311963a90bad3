#include "program/prepared.h"

namespace convolt {
namespace {

// Far more than a graph has, and few enough that a wrong index cannot exhaust memory.
constexpr Index kMaxArguments = 1 << 20;

template <class Entry>
Entry& grown_to_hold(std::vector<Entry>& entries, Index index) {
  require(index >= 0 && index < kMaxArguments, "the index of an argument is out of range");
  if (index >= Index(entries.size())) entries.resize(index + 1);
  return entries[index];
}

}  // namespace

void Requirements::add(const Operand& operand, const ArrayLayout& layout, Access access) {
  if (operand.dtype != layout.dtype) {
    throw std::invalid_argument(std::string("an operand is ") + name_of(operand.dtype) +
                                ", expected " + name_of(layout.dtype));
  }
  const Requirement added = layout.requirement(access, operand.offset);
  if (operand.buffer == Operand::kConstant) return added.check(operand.constant);
  Requirement& total = grown_to_hold(buffers_, operand.buffer);
  total.bytes = std::max(total.bytes, added.bytes);
  total.alignment = std::max(total.alignment, added.alignment);
  if (access == Access::write) total.access = access;
}

void Requirements::add_packed(Index index, const std::string& packing_key) {
  std::string& key = grown_to_hold(packing_keys_, index);
  require(key.empty() || key == packing_key, "two convolutions share weights but not a packing");
  key = packing_key;
}

void Requirements::check(const RunArguments& arguments) const {
  require(Index(arguments.buffers.size()) >= buffer_count(), "a buffer is missing");
  for (Index index = 0; index < buffer_count(); ++index) {
    buffers_[index].check(arguments.buffers[index]);
  }
  for (Index index = 0; index < packed_count(); ++index) {
    if (!uses_packed(index)) continue;
    const bool is_given = index < Index(arguments.packed.size()) && arguments.packed[index];
    require(is_given, "packed weights are missing");
    check_packing(*arguments.packed[index], packing_keys_[index]);
  }
}

}  // namespace convolt
