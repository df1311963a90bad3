#include "plan.h"

#include "float_mode.h"

namespace convolt {
namespace {

// The same convolution in the form that the kernels serve best.
Problem simplified(Problem problem) {
  problem.validate();
  Dimension &rows = problem.rows, &columns = problem.columns;
  Axes &in = problem.input_strides, &out = problem.output_strides;
  for (Dimension* dimension : {&rows, &columns}) {
    if (dimension->taps == 1) dimension->dilation = 1;
  }
  const auto pointwise = [](const Dimension& dimension) {
    return dimension.taps == 1 && dimension.stride == 1 && !dimension.before && !dimension.after;
  };
  if (pointwise(columns) && columns.size == 1) {  // a signal stood on end
    std::swap(rows, columns);
    std::swap(in.row, in.column);
    std::swap(out.row, out.column);
    std::swap(problem.weight_strides.row, problem.weight_strides.column);
  } else if (pointwise(rows) && pointwise(columns) && in.row == columns.size * in.column &&
             out.row == columns.size * out.column) {  // one long row
    columns.size *= std::exchange(rows.size, 1);
  }
  return problem;
}

}  // namespace

Plan::Plan(const Problem& problem, const InstructionSet& set, const Request& request)
    : problem_(simplified(problem)), instruction_set_(set) {
  const FloatMode mode;  // the caller's rounding must not sway the choice
  const Kernels& kernels = kernels_for(set, problem.type);
  candidates_ = rank_candidates(problem_, kernels, request);
  const Candidate& best = candidates_.front();
  algorithm_ = std::visit(
      [&](const auto& schedule) {
        return with_all_memory([&] {
          return make_algorithm(problem_, kernels, schedule, best.cycles, request.is_guarded());
        });
      },
      best.schedule);
  // A row that is given up whole spares the transforms of its other tiles. But where those are far
  // cheaper than direct summation, it is better to do them all and repair less.
  repairs_parts_of_rows_ = std::ranges::any_of(candidates_, [&](const Candidate& other) {
    return std::holds_alternative<DirectSchedule>(other.schedule) && other.cycles > 5 * best.cycles;
  });
}

void Plan::run(const Parameters& parameters, const Memory& packed, const void* input, void* output,
               const void* residual) const {
  const View from{const_cast<void*>(input), problem_.type, problem_.input_strides};
  const Output to{{output, problem_.type, problem_.output_strides},
                  static_cast<const std::byte*>(residual)};
  Suspects suspects = may_repair() ? Suspects(problem_, repairs_parts_of_rows_) : Suspects();
  algorithm_->run(parameters, packed, from, to, suspects);
  if (suspects.any()) repair(parameters, suspects, from, to);
}

bool Plan::takes_residual() const {
  const Axes& strides = problem_.output_strides;
  // Winograd steps over columns by the dilation.
  const bool has_runs =
      strides.channel == 1 || (strides.column == 1 && problem_.columns.dilation == 1);
  return has_runs && problem_.type != Type::float16 &&
         !std::holds_alternative<FourierSchedule>(candidates_.front().schedule);
}

// Computes each rectangle of suspect outputs again, directly.
void Plan::repair(const Parameters& parameters, const Suspects& suspects, const View& input,
                  const Output& output) const {
  Memory packed;
  std::string packing;
  const auto compute = [&](const Axes& first, const Axes& shape) {
    Problem part = problem_;
    part.images = shape.image;
    part.rows = problem_.rows.part(first.row, shape.row);
    part.columns = problem_.columns.part(first.column, shape.column);
    const Plan direct(part, instruction_set_, {"direct"});
    if (std::exchange(packing, direct.algorithm().packing()) != direct.algorithm().packing()) {
      packed = direct.pack(parameters);
    }
    const Output place = output.at(first);
    direct.run(parameters, packed, input.at({first.image}).data, place.view.data, place.residual);
  };
  suspects.for_each_rectangle(compute);
}

GradientPlan::GradientPlan(const Problem& problem, const InstructionSet& set,
                           const std::string& algorithm)
    : problem_(simplified(problem)), instruction_set_(set) {
  const FloatMode mode;
  const Kernels& kernels = kernels_for(set, problem.type);
  candidates_ = rank_gradients(problem_, kernels, algorithm);
  const GradientCandidate& best = candidates_.front();
  algorithm_ = std::visit(
      [&](const auto& form) {
        return with_all_memory(
            [&] { return make_gradient(problem_, kernels, best.schedule, form, best.cycles); });
      },
      best.schedule.form);
}

void GradientPlan::run(const void* input, const void* gradient, void* weights) const {
  const View from{const_cast<void*>(input), problem_.type, problem_.input_strides};
  const View back{const_cast<void*>(gradient), problem_.type, problem_.output_strides};
  if (algorithm_->run({from, back}, weights)) return;
  GradientPlan(problem_, instruction_set_, "direct").run(input, gradient, weights);
}

}  // namespace convolt
