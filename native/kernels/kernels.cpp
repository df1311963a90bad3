// Compiled once per instruction set, which CONVOLT_ISA and CONVOLT_SIMD_HEADER name. The table is
// the only symbol that leaves this file.
#include "kernels/kernels.h"

#include "kernels/copy.h"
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
    .most_slots = {0, most_slots(kRegisters, 1), most_slots(kRegisters, 2),
                   most_slots(kRegisters, 3), most_slots(kRegisters, 4)},
    .multiply = multiply<T>,
    .slide = slide<T>,
    .copy = copy<T>,
    .clear = clear<T>,
    .activate = activate<T>,
    .map = map<T>,
    .reduce = reduce<T>,
    .resample = resample<T>,
    .route = route<T>,
    .winograd = {kWinograd<T, 4>, kWinograd<T, 6>, kWinograd<T, 8>},
    .to_spectrum = to_spectrum<T>,
    .correlate_spectra = correlate_spectra<T>,
    .largest = largest<T>,
    .all_whole = all_whole<T>,
    .round_sums = round_sums<T>,
    .find_doubts = find_doubts<T>,
    .dot = dot<T>,
};

}  // namespace

extern constinit const InstructionSet CONVOLT_ISA{CONVOLT_ISA_NAME, kKernels<float>,
                                                  kKernels<double>};

}  // namespace convolt
