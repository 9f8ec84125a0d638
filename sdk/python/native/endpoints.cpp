// The SDK's choice among several gateways, for the requests that botocore sends. Every call holds the GIL, so a fork
// never finds the selector locked, and the child may go on using it.

#include <nanobind/stl/string.h>

#include "sdk/client/s3/retry_state.h"
#include "sdk/python/native/bindings.h"

namespace crowfly::python {
namespace {

// _native.Endpoints.
struct Endpoints {
  explicit Endpoints(const std::string& urls) : selector(client::Endpoint::parse_list(urls), clock, diagnostics) {}

  client::Clock clock;
  client::Diagnostics diagnostics{nullptr};
  client::EndpointSelector selector;
};

// _native.Attempts.
struct Attempts {
  explicit Attempts(Endpoints& endpoints) : selector(endpoints.selector), state(selector) {}

  void note_failure(bool is_busy, bool was_slow, std::string cause) {
    selector.note_failure(at, was_slow);
    state.note(is_busy ? client::Fault::unavailable : client::Fault::broken, was_slow, std::move(cause));
  }

  bool move_on(bool spare_costly) {
    const bool has_next = state.plan(spare_costly, true) == client::RetryState::Step::at_once;
    is_first_round &= has_next;
    // After the first round, only botocore can allow a second attempt at an endpoint.
    return spare_costly ? is_first_round : has_next;
  }

  client::EndpointSelector& selector;
  client::RetryState state;
  size_t at = 0;
  bool is_first_round = true;
};

}  // namespace

void bind_endpoints(nb::module_& module) {
  nb::class_<Endpoints>(module, "Endpoints")
      .def(nb::init<const std::string&>())
      .def_prop_ro("preferred", [](const Endpoints& all) { return all.selector.preferred().url(); });
  nb::class_<Attempts>(module, "Attempts")
      .def(nb::init<Endpoints&>(), nb::keep_alive<1, 2>())
      .def("choose", [](Attempts& call) { return call.selector.endpoints()[call.at = call.state.choose()].url(); })
      .def("note_answer", [](Attempts& call) { call.selector.note_answer(call.at); })
      .def("note_failure", &Attempts::note_failure)
      .def("move_on", &Attempts::move_on)
      .def("account", [](const Attempts& call) { return call.state.account(); });
}

}  // namespace crowfly::python
