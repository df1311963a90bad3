#include "program/program.h"

#include <chrono>

namespace convolt {
namespace {

void check_index(Index index, Index count, const char* what) {
  if (index >= 0 && index < count) return;
  throw std::out_of_range(std::string(what) + " is " + std::to_string(index) +
                          ", expected at least 0 and less than " + std::to_string(count));
}

}  // namespace

Program::Program(std::vector<Instruction> instructions, const InstructionSet& set) {
  const auto prepare_one = [&](auto& one) { return prepare(std::move(one), set, requirements_); };
  instructions_.reserve(instructions.size());
  for (Instruction& instruction : instructions) {
    instructions_.push_back(std::visit(prepare_one, instruction));
    if (is_worth_sharing(instructions_.back()->tasks())) expects_sharing_ = true;
  }
}

std::vector<double> Program::run(const RunArguments& arguments, bool timed) const {
  using Clock = std::chrono::steady_clock;
  requirements_.check(arguments);
  std::vector<double> seconds;
  parallel_region(expects_sharing_, [&](Team& team) {
    for (const PreparedPointer& instruction : instructions_) {
      const auto start = timed ? Clock::now() : Clock::time_point();
      const std::unique_ptr<Execution> execution = instruction->start(arguments, team);
      complete(*execution, instruction->tasks(), team);
      if (timed) seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  });
  return seconds;
}

Index Program::task_count(Index instruction) const { return at(instruction).tasks().count; }

Region Program::output_region(Index instruction, Index task) const {
  check_index(task, task_count(instruction), "the task");
  return at(instruction).output_region(task);
}

Region Program::input_region(Index instruction, const Region& output, Index input) const {
  const PreparedInstruction& prepared = at(instruction);
  check_index(input, prepared.input_count(), "the input");
  const Sizes shape = prepared.output_shape();
  require(output.size() == shape.size(), "a region does not have the axes of the output");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require(output[axis].begin >= 0 && output[axis].end <= shape[axis],
            "a region reaches outside the output");
  }
  if (is_empty(output)) return Region(output.size());
  return prepared.input_region(output, input);
}

bool Program::is_fusible(Index instruction) const { return at(instruction).is_fusible(); }

const PreparedInstruction& Program::at(Index instruction) const {
  check_index(instruction, Index(instructions_.size()), "the instruction");
  return *instructions_[instruction];
}

}  // namespace convolt
