#include "program/program.h"

#include <chrono>

namespace convolt {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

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
    if (is_worth_sharing(instructions_.back()->tasks(2))) expects_sharing_ = true;
  }
}

void Program::run_on(Team& team, RunArguments arguments, std::vector<double>* seconds) const {
  arguments.threads = team.size();
  for (const PreparedPointer& instruction : instructions_) {
    const auto start = seconds ? Clock::now() : Clock::time_point();
    const std::unique_ptr<Execution> execution = instruction->start(arguments, team);
    complete(*execution, instruction->tasks(team.size()), team);
    if (seconds) seconds->push_back(seconds_since(start));
  }
}

std::vector<double> Program::run(RunArguments arguments, bool timed) const {
  requirements_.check(arguments);
  std::vector<double> seconds;
  const auto run_all = [&](Team& team) { run_on(team, arguments, timed ? &seconds : nullptr); };
  parallel_region(expects_sharing_, run_all, arguments.threads);
  return seconds;
}

void Program::repeat(RunArguments arguments, Index times, const Sizes& offsets,
                     const Sizes& advances) const {
  const std::span<const Buffer> whole = arguments.buffers;
  require(offsets.size() >= whole.size() && advances.size() >= whole.size(),
          "a buffer has no offset or no advance");
  std::vector<Buffer> parts(whole.begin(), whole.end());
  arguments.buffers = parts;
  Sizes starts = offsets;
  const auto repeat_all = [&](Team& team) {
    for (Index time = 0; time < times; ++time) {
      for (std::size_t index = 0; index < whole.size(); ++index) {
        if (!requirements_.uses_buffer(index)) continue;
        const Index start = starts[index], bytes = whole[index].bytes;
        const bool is_inside = start >= 0 && start <= bytes && advances[index] <= bytes;
        require(is_inside, "a repetition leaves its buffer");
        parts[index].data = whole[index].data + start;
        parts[index].bytes = bytes - start;
        starts[index] += advances[index];
      }
      requirements_.check(arguments);
      run_on(team, arguments, nullptr);
      if (interrupted()) throw Interrupted{};
    }
  };
  parallel_region(expects_sharing_, repeat_all, arguments.threads);
}

std::vector<TaskTimes> Program::time_tasks(const RunArguments& arguments) const {
  requirements_.check(arguments);
  std::vector<TaskTimes> all;
  const auto time_one = [&](const PreparedInstruction& instruction, Team& team) {
    const TaskSet tasks = instruction.tasks(arguments.threads);
    TaskTimes times{0, worthwhile_threads(tasks, arguments.threads),
                    std::vector<double>(tasks.count)};
    auto start = Clock::now();
    const std::unique_ptr<Execution> execution = instruction.start(arguments, team);
    times.serial = seconds_since(start);
    const Split ranges{tasks.count, 1, times.threads};
    team.run({ranges.parts, 0, tasks.workspace_bytes, tasks.subnormals},
             [&](Index range, Workspace& shared) {
               Workspace own(shared.data());  // it holds nothing, like that of another thread
               for (Index task = ranges.start(range); task < ranges.start(range + 1); ++task) {
                 const auto task_start = Clock::now();
                 execution->run_task(task, own);
                 times.tasks[task] = seconds_since(task_start);
               }
             });
    start = Clock::now();
    execution->finish(team);
    times.serial += seconds_since(start);
    return times;
  };
  const auto time_all = [&](Team& team) {
    for (const PreparedPointer& one : instructions_) all.push_back(time_one(*one, team));
  };
  parallel_region(false, time_all, 1);
  return all;
}

Index Program::task_count(Index instruction) const {
  return at(instruction).tasks(available_threads()).count;
}

Region Program::output_region(Index instruction, Index task) const {
  check_index(task, task_count(instruction), "the task");
  return at(instruction).output_region(task, available_threads());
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
