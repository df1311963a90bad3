// A convolution of one shape with its algorithm chosen. It holds no weights and never changes, so
// any number of threads may run it.
#pragma once

#include "algorithms/algorithm.h"
#include "cost/rank.h"
#include "program/execution.h"
#include "program/operand.h"

namespace convolt {

struct PackedWeights {
  std::string packing_key;
  Memory memory;
  // The arrays that they came from, if late packing or a repair may read those.
  Buffer weight, bias;

  Parameters parameters() const { return {weight.data, bias.data}; }
};

// The arrays of one run. Whoever makes this has checked their sizes.
struct ConvolutionArrays {
  Parameters parameters;
  const Memory* packed;  // or null, to pack the parameters for this run alone
  const void* input;
  void* output;
  const void* residual = nullptr;
};

class Convolution {
 public:
  // Throws if the problem is unsound, or if the requested algorithm cannot serve it.
  Convolution(const Problem&, const InstructionSet&, const Request&);

  // These two check their arguments, and enter a parallel region of their own. A bias without data
  // is absent.
  PackedWeights pack(const Buffer& weight, const Buffer& bias) const;
  void run(const PackedWeights&, const Buffer& input, const Buffer& output) const;
  // Enters a parallel region of its own, and checks nothing.
  void run(const ConvolutionArrays&) const;

  // The tasks for so many threads.
  TaskSet tasks(int threads) const;
  // The smallest region that holds a task's outputs.
  Region output_region(Index task, int threads) const;

  // Direct summation needs no repair, and reads no more than an output's own inputs. In integers,
  // Winograd's algorithm gives the very same results.
  bool is_direct() const {
    return std::holds_alternative<DirectTiling>(chosen().tiling) || problem_.quantization;
  }
  bool takes_residual() const;
  // Whether a run may take over a millisecond or so.
  bool may_take_long() const { return chosen().cycles + chosen().packing_cycles > 1e6; }
  // Everything that the packed weights depend on.
  const std::string& packing_key() const { return packing_key_; }

  const Problem& problem() const { return problem_; }
  const InstructionSet& instruction_set() const { return instruction_set_; }
  const Algorithm& algorithm() const { return *algorithm_; }
  // The chosen one first.
  const std::vector<Candidate>& candidates() const { return candidates_; }

 private:
  friend class ConvolutionExecution;

  const Candidate& chosen() const { return candidates_.front(); }
  Index pieces(int threads) const;

  const Problem problem_;
  const SimplifiedProblem simplified_;  // what the algorithm computes
  const InstructionSet& instruction_set_;
  Requirement input_requirement_, output_requirement_, weight_requirement_, bias_requirement_;
  std::vector<Candidate> candidates_;
  AlgorithmPointer algorithm_;
  TaskSet tasks_;
  std::string packing_key_;
  bool repairs_parts_of_rows_ = false;
};

// Throws unless the weights were packed under this key.
void check_packing(const PackedWeights&, const std::string& packing_key);

class ConvolutionExecution final : public Execution {
 public:
  // Packs the weights, unless they are packed already. It has the tasks for so many threads.
  ConvolutionExecution(const Convolution&, const ConvolutionArrays&, Team&, int threads);

  void run_task(Index task, Workspace& workspace) override {
    convolution_.algorithm_->run_task(operands_, task, workspace);
  }
  // Computes the outputs that a transform spoiled again, by direct summation.
  void finish(Team&) override;

 private:
  const Convolution& convolution_;
  const Memory own_packed_;
  RepairMask repairs_;
  std::atomic<std::uint64_t> worst_noise_ = 0;
  const Operands operands_;
};

}  // namespace convolt
