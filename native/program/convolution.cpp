#include "program/convolution.h"

#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

// The weights' strides count too, since a repair reads the weights themselves.
std::string make_packing_key(const Problem& problem, const Problem& simplified,
                             const Algorithm& algorithm, const InstructionSet& set) {
  std::string key = algorithm.packing_key();
  const ArrayLayout weights = weight_layout(problem);
  for (std::size_t axis = 0; axis < weights.shape.size(); ++axis) {
    key += ", " + std::to_string(weights.shape[axis]);
    key += " by " + std::to_string(weights.strides[axis]);
  }
  // The stride tells which of the stored axes this is, since a simplified problem may swap them.
  const Axes steps = simplified.weight_strides;
  for (const auto& [axis, step] :
       {std::pair(simplified.rows, steps.row), std::pair(simplified.columns, steps.column)}) {
    if (axis.taps == axis.stored_taps()) continue;
    key += ", " + std::to_string(axis.taps) + " live taps from " +
           std::to_string(axis.dead_before) + " by " + std::to_string(step);
  }
  if (problem.reverses_taps) key += ", reversed";
  const DTypes& dtypes = problem.dtypes;
  if (problem.quantization) {  // its zero point is in the filters' offsets
    key += ", from " + std::to_string(problem.quantization->zero_point) + name_of(dtypes.input);
  }
  for (const char* name : {name_of(dtypes.weight), name_of(dtypes.accumulator), set.name}) {
    key += ", ";
    key += name;
  }
  return key;
}

// A row that is repaired whole spares the transforms of its other tiles. But where those are far
// cheaper than direct summation, it is better to do them all and repair less.
bool should_repair_parts_of_rows(const std::vector<Candidate>& candidates) {
  return std::ranges::any_of(candidates, [&](const Candidate& other) {
    const bool is_direct = std::holds_alternative<DirectTiling>(other.tiling);
    return is_direct && other.cycles > 5 * candidates.front().cycles;
  });
}

}  // namespace

Convolution::Convolution(const Problem& problem, const InstructionSet& set, const Request& request)
    : problem_(problem),
      simplified_(request.names_transform() ? problem : problem.without_dead_taps()),
      instruction_set_(set) {
  input_requirement_ = input_layout(problem).requirement(Access::read);
  output_requirement_ = output_layout(problem).requirement(Access::write);
  weight_requirement_ = weight_layout(problem).requirement(Access::read);
  bias_requirement_ = bias_layout(problem).requirement(Access::read);

  const FloatMode mode;  // the caller's rounding must not sway the choice
  const Kernels& kernels = kernels_for(set, problem.dtypes.accumulator);
  candidates_ = rank_candidates(simplified_, kernels, request);
  const auto make = [&](const auto& tiling) {
    return make_algorithm(simplified_, kernels, tiling, chosen().cycles, request.is_guarded());
  };
  algorithm_ = retry_without_free_list([&] { return std::visit(make, chosen().tiling); });
  tasks_ = algorithm_->tasks();
  packing_key_ = make_packing_key(problem, simplified_, *algorithm_, set);
  repairs_parts_of_rows_ = should_repair_parts_of_rows(candidates_);
}

PackedWeights Convolution::pack(const Buffer& weight, const Buffer& bias) const {
  weight_requirement_.check(weight);
  if (bias.data) bias_requirement_.check(bias);
  PackedWeights packed{packing_key_, {}, {}, {}};
  // Packing is mostly one task set, which enters OpenMP by itself if that pays.
  parallel_region(
      false, [&](Team& team) { packed.memory = algorithm_->pack({weight.data, bias.data}, team); });
  if (!is_direct()) {
    packed.weight = weight;
    packed.bias = bias;
  }
  return packed;
}

void Convolution::run(const PackedWeights& packed, const Buffer& input,
                      const Buffer& output) const {
  check_packing(packed, packing_key_);
  input_requirement_.check(input);
  output_requirement_.check(output);
  run({packed.parameters(), &packed.memory, input.data, output.data});
}

void Convolution::run(const ConvolutionArrays& arrays) const {
  parallel_region(is_worth_sharing(tasks_), [&](Team& team) {
    ConvolutionExecution execution(*this, arrays, team, team.size());
    complete(execution, tasks(team.size()), team);
  });
}

Index Convolution::pieces(int threads) const {
  // Enough that the threads which finish first can take over from the others.
  constexpr Index kTasksPerThread = 3;
  // A shorter task would spend a tenth of its time on being claimed and set up.
  constexpr double kMinTaskCycles = 8e3;
  const Index wanted = divide_up(kTasksPerThread * (threads - 1), tasks_.count);
  if (wanted <= 1) return 1;
  const Index affordable = Index(tasks_.cycles / tasks_.count / kMinTaskCycles);
  return std::max<Index>(1, std::min({wanted, affordable, algorithm_->max_pieces()}));
}

TaskSet Convolution::tasks(int threads) const {
  TaskSet cut = tasks_;
  cut.count *= pieces(threads);
  return cut;
}

Region Convolution::output_region(Index task, int threads) const {
  return simplified_.original_region(algorithm_->output_region(task, pieces(threads)));
}

bool Convolution::takes_residual() const {
  if (problem_.quantization) return size_of(problem_.dtypes.output) == 1;
  const Axes& strides = simplified_.output_strides;
  // Winograd steps over columns by the dilation.
  const bool has_adjacent_outputs =
      strides.channel == 1 || (strides.column == 1 && simplified_.columns.dilation == 1);
  // FFT writes a plane at a time, and a narrower output would be rounded twice.
  const bool is_fourier = std::holds_alternative<FourierTiling>(chosen().tiling);
  return has_adjacent_outputs && !is_fourier && !problem_.dtypes.converts_output();
}

void check_packing(const PackedWeights& packed, const std::string& packing_key) {
  require(packed.packing_key == packing_key, "the weights were packed for another convolution");
}

ConvolutionExecution::ConvolutionExecution(const Convolution& convolution,
                                           const ConvolutionArrays& arrays, Team& team, int threads)
    : convolution_(convolution),
      own_packed_(arrays.packed ? Memory() : convolution.algorithm_->pack(arrays.parameters, team)),
      repairs_(convolution.is_direct()
                   ? RepairMask()
                   : RepairMask(convolution.simplified_, convolution.repairs_parts_of_rows_)),
      operands_{
          .sources = {arrays.parameters, arrays.packed ? *arrays.packed : own_packed_,
                      convolution.simplified_.input_view(arrays.input)},
          .output = {convolution.simplified_.output_view(arrays.output),
                     {.residual = arrays.residual, .activation = convolution.problem_.activation}},
          .repairs = repairs_,
          .worst_noise = worst_noise_,
          .pieces = convolution.pieces(threads)} {}

void ConvolutionExecution::finish(Team& team) {
  convolution_.algorithm_->review(operands_);
  if (!repairs_.any()) return;
  const Problem& problem = convolution_.simplified_;
  const Parameters& parameters = operands_.sources.parameters;
  Memory packed;
  std::string packing_key;
  repairs_.for_each_rectangle([&](const Axes& first, const Axes& shape) {
    Problem part = problem;
    part.images = shape.image;
    part.rows = problem.rows.part(first.row, shape.row);
    part.columns = problem.columns.part(first.column, shape.column);
    const Convolution direct(part, convolution_.instruction_set_, {"direct"});
    if (direct.packing_key_ != packing_key) {
      packing_key = direct.packing_key_;
      packed = direct.algorithm_->pack(parameters, team);
    }
    const View input = operands_.sources.input.at({first.image});
    const Output output = operands_.output.at(first);
    ConvolutionExecution repair(
        direct, {parameters, &packed, input.data, output.view.data, output.epilogue.residual}, team,
        team.size());
    complete(repair, direct.tasks(team.size()), team);
  });
}

}  // namespace convolt
