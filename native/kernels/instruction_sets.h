// Chooses among the compilations of kernels.cpp.
#pragma once

#include <string>
#include <vector>

#include "kernels/integers.h"

namespace convolt {

// The instruction sets that this build has and this CPU runs, the fastest first.
const std::vector<const InstructionSet*>& instruction_sets();

// The one of this name. An empty name stands for CONVOLT_ISA, or else for the fastest. Throws if
// the CPU does not run it.
const InstructionSet& instruction_set(const std::string& name = "");

// The kernels that keep their sums in this dtype.
const Kernels& kernels_for(const InstructionSet&, DType accumulator);

// The integer kernels of the same instruction set, with this CPU's dot products if it has any.
const IntegerKernels& integers_beside(const Kernels& floats);

}  // namespace convolt
