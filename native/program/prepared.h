// An instruction once it has been checked and cut into tasks.
#pragma once

#include "program/execution.h"
#include "program/instructions.h"

namespace convolt {

// What the caller gives to one run of a program.
struct RunArguments {
  std::span<const Buffer> buffers;
  std::span<const PackedWeights* const> packed{};
  int threads = 0;  // zero for all that are available
};

// What a program needs of its arguments. Each instruction adds its operands while it is prepared.
class Requirements {
 public:
  // A constant is checked at once. Throws if the operand does not have the layout's dtype.
  void add(const Operand&, const ArrayLayout&, Access);
  // With the operand's own strides.
  void add(const Operand& operand, const Sizes& shape, Access access) {
    add(operand, ArrayLayout{operand.dtype, shape, operand.strides}, access);
  }
  void add_packed(Index index, const std::string& packing_key);

  // Throws unless the arguments meet all requirements.
  void check(const RunArguments&) const;

  // Arguments that no instruction names may be anything.
  Index buffer_count() const { return Index(buffers_.size()); }
  bool uses_buffer(Index index) const { return buffers_[index].bytes > 0; }
  Index packed_count() const { return Index(packing_keys_.size()); }
  bool uses_packed(Index index) const { return !packing_keys_[index].empty(); }

 private:
  std::vector<Requirement> buffers_;
  std::vector<std::string> packing_keys_;
};

// It never changes, so many threads may run it at once. Regions have the axes of their operand.
class PreparedInstruction {
 public:
  virtual ~PreparedInstruction() = default;

  // How the outputs are split may follow the number of threads. The order of a sum may not.
  virtual TaskSet tasks(int threads) const = 0;
  // Does what must come before any task, such as packing weights. It reads none of the inputs that
  // `input_region` describes. The arguments name the number of threads.
  virtual std::unique_ptr<Execution> start(const RunArguments&, Team&) const = 0;

  virtual Sizes output_shape() const = 0;
  virtual Index input_count() const = 0;
  // The smallest region that holds a task's outputs.
  virtual Region output_region(Index task, int threads) const = 0;
  // The region of one input that some outputs depend on. `output` is not empty.
  virtual Region input_region(const Region& output, Index input) const = 0;
  // Whether a task reads only the input regions of its output region, and leaves its outputs final.
  // Then it can run as soon as those inputs exist, among the tasks of other instructions.
  virtual bool is_fusible() const = 0;
};

// For an instruction whose tasks share nothing but the buffers.
template <class Prepared>
class StatelessExecution final : public Execution {
 public:
  StatelessExecution(const Prepared& prepared, std::span<const Buffer> buffers)
      : prepared_(prepared), buffers_(buffers) {}

  void run_task(Index task, Workspace& workspace) override {
    prepared_.run_task(buffers_, task, workspace);
  }

 private:
  const Prepared& prepared_;
  const std::span<const Buffer> buffers_;
};

using PreparedPointer = std::unique_ptr<const PreparedInstruction>;

// Each throws if the instruction is malformed. A convolution has chosen its own instruction set.
PreparedPointer prepare(ConvolutionInstruction, const InstructionSet&, Requirements&);
PreparedPointer prepare(WeightGradientInstruction, const InstructionSet&, Requirements&);
PreparedPointer prepare(MapInstruction, const InstructionSet&, Requirements&);
PreparedPointer prepare(ResampleInstruction, const InstructionSet&, Requirements&);
PreparedPointer prepare(MaxPoolGradientInstruction, const InstructionSet&, Requirements&);

}  // namespace convolt
