// Compiled once per instruction set, which CONVOLT_ISA and CONVOLT_SIMD_HEADER name. The table is
// the only symbol that leaves this file.
#include "kernels/kernels.h"

#include "kernels/copy.h"
#include "kernels/filter.h"
#include "kernels/fourier.h"
#include "kernels/guard.h"
#include "kernels/map.h"
#include "kernels/resample.h"
#include "kernels/tiles.h"
#include "kernels/winograd.h"

namespace convolt {
namespace {

template <class T, int Points>
constexpr Kernels::Winograd kWinograd{transform_weights<T, Points>, transform_input<T, Points>,
                                      transform_output<T, Points>};

template <class T>
constexpr Kernels kKernels{
    .lanes = kLanes<T>,
    .max_slots = {0, max_slots(kRegisters, 1), max_slots(kRegisters, 2), max_slots(kRegisters, 3),
                  max_slots(kRegisters, 4)},
    .multiply = multiply<T>,
    .slide = slide<T>,
    .filter = filter<T>,
    .copy = copy<T>,
    .convert = convert<T>,
    .clear = clear<T>,
    .apply_epilogue = apply_epilogue<T>,
    .map = map<T>,
    .reduce = reduce<T>,
    .resample = resample<T>,
    .max_pool_gradient = max_pool_gradient<T>,
    .winograd = {kWinograd<T, 4>, kWinograd<T, 6>, kWinograd<T, 8>},
    .to_spectrum = to_spectrum<T>,
    .correlate_spectra = correlate_spectra<T>,
    .largest = largest<T>,
    .all_integers = all_integers<T>,
    .round_sums = round_sums<T>,
    .find_doubts = find_doubts<T>,
    .dot = dot<T>,
};

}  // namespace

extern constinit const InstructionSet CONVOLT_ISA{CONVOLT_ISA_NAME, kKernels<float>,
                                                  kKernels<double>};

}  // namespace convolt
