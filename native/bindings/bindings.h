// The only part that knows Python. It converts arguments, and the layers below check them.
#pragma once

#include <nanobind/nanobind.h>

namespace convolt {

namespace nb = nanobind;

void bind_convolution(nb::module_&);
void bind_filter(nb::module_&);
void bind_program(nb::module_&);
void bind_routines(nb::module_&);
void bind_system(nb::module_&);

}  // namespace convolt
