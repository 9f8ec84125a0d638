#pragma once

// The parts of crowfly._native. _native.pyi describes what each adds.

#include <nanobind/nanobind.h>

#include <map>
#include <string>
#include <string_view>

#include "crowfly/client.h"
#include "sdk/python/native/blocking.h"

namespace crowfly::python {

// _native.Reader.
using NativeReader = Owned<Reader>;

void bind_blocking(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_gpu(nb::module_& module);
void bind_client(nb::module_& module);
void bind_endpoints(nb::module_& module);
void bind_reading(nb::module_& module);
void bind_writing(nb::module_& module);
void bind_batches(nb::module_& module);

// The instance of _native.Error that stands for this.
nb::object error_object(const Error& error);
// For what may hold any bytes, as messages do.
nb::str lenient_text(std::string_view text);
// As Python's own HTTP client reads them.
nb::dict header_dict(const std::map<std::string, std::string>& headers);

}  // namespace crowfly::python
