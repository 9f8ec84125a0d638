#include "sdk/python/native/bindings.h"

NB_MODULE(_native, module) {
  using namespace crowfly::python;
  // Daemon threads rightly keep their objects to the end.
  nb::set_leak_warnings(false);
  module.attr("version") = lenient_text(crowfly::version());
  bind_blocking(module);
  bind_errors(module);
  bind_memory(module);
  bind_gpu(module);
  bind_client(module);
  bind_endpoints(module);
  bind_reading(module);
  bind_writing(module);
  bind_batches(module);
}
