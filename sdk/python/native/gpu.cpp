#include "sdk/python/native/gpu.h"

#include "sdk/client/gpu/copier.h"
#include "sdk/python/native/bindings.h"
#include "sdk/python/native/memory.h"

namespace crowfly::python {
namespace {

template <class Pointee>
Pointee* pointer_in(nb::handle buffer, const char* name) {
  return reinterpret_cast<Pointee*>(nb::cast<uintptr_t>(buffer.attr(name)));  // NOLINT(performance-no-int-to-ptr)
}

// These copies belong to no connection, which would translate their errors.
void run_copy(const std::function<void(const std::stop_token&)>& copy) try {
  const std::stop_source stop;
  run_blocking(stop, [&] { copy(stop.get_token()); });
} catch (const Error& error) {
  if (error.kind() != ErrorKind::invalid_argument) throw;
  throw nb::value_error(error.what());
}

void copy_to_gpu(nb::handle destination, nb::handle source) {
  const GpuSpan to = gpu_span(destination);
  const Memory from = Memory::readable(source);
  if (to.size != from.span().size()) throw nb::value_error("the bytes do not exactly fill the GPU buffer");
  run_copy([&](const std::stop_token& stop) { client::copy_to_gpu(to, from.span(), stop); });
}

nb::object copy_from_gpu(nb::handle source) {
  const GpuSpan from = gpu_span(source);
  const Memory to = Memory::new_bytes(from.size);
  run_copy([&](const std::stop_token& stop) { client::copy_from_gpu(to.span(), from, stop); });
  return to.owner();
}

}  // namespace

GpuSpan gpu_span(nb::handle buffer) {
  return {pointer_in<void>(buffer, "address"), nb::cast<size_t>(buffer.attr("nbytes")),
          pointer_in<CUstream_st>(buffer, "stream")};
}

void bind_gpu(nb::module_& module) {
  module.def("copy_to_gpu", copy_to_gpu);
  module.def("copy_from_gpu", copy_from_gpu);
}

}  // namespace crowfly::python
