#pragma once

// The package's DeviceBuffer, as the SDK takes it. Both require the GIL.

#include <nanobind/nanobind.h>

#include "crowfly/gpu.h"

namespace crowfly::python {

namespace nb = nanobind;

// Of a view, which is a memoryview otherwise.
inline bool is_on_gpu(nb::handle view) { return PyObject_CheckBuffer(view.ptr()) == 0; }

// The memory lasts as long as `buffer` does.
GpuSpan gpu_span(nb::handle buffer);

}  // namespace crowfly::python
