// Instructions that run one after another, in one parallel region.
#pragma once

#include "program/prepared.h"

namespace convolt {

// What a simulation of many threads needs to know of one instruction, in seconds.
struct TaskTimes {
  double serial;  // before and after the tasks
  int threads;    // that the tasks are worth
  std::vector<double> tasks;
};

// It never changes, so many threads may run it at once, each on its own buffers.
class Program {
 public:
  // Throws if an instruction is malformed, or reaches outside a constant.
  Program(std::vector<Instruction>, const InstructionSet&);
  Program(Program&&) = default;

  const Requirements& requirements() const { return requirements_; }

  // Checks the arguments before it writes anything. If `timed`, returns each instruction's seconds.
  std::vector<double> run(RunArguments, bool timed = false) const;
  // Runs so many times in one parallel region. After each, every buffer starts later by its
  // `advance` in bytes. It first starts at its `offset`.
  void repeat(RunArguments, Index times, const Sizes& offsets, const Sizes& advances) const;
  // Cuts each instruction as for `arguments.threads`, but runs and times all tasks on this thread.
  std::vector<TaskTimes> time_tasks(const RunArguments&) const;

  // These check their arguments, and then ask the PreparedInstruction at that index.
  Index task_count(Index instruction) const;
  Region output_region(Index instruction, Index task) const;
  Region input_region(Index instruction, const Region& output, Index input) const;
  bool is_fusible(Index instruction) const;

 private:
  const PreparedInstruction& at(Index instruction) const;
  // Adds each instruction's time to `seconds`, unless that is null.
  void run_on(Team&, RunArguments, std::vector<double>* seconds) const;

  std::vector<PreparedPointer> instructions_;
  Requirements requirements_;
  bool expects_sharing_ = false;
};

}  // namespace convolt
