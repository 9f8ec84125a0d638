#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "sdk/client/clock.h"
#include "sdk/client/diagnostics.h"
#include "sdk/client/http/endpoint.h"

namespace crowfly::client {

// Which of its endpoints a client asks. It stays on one until that fails and another answers. A failure only marks the
// endpoint that failed, so threads that fail together all go on to the same one. Any thread may call it.
class EndpointSelector {
 public:
  EndpointSelector(std::vector<Endpoint> endpoints, const Clock& clock, Diagnostics& diagnostics);

  const std::vector<Endpoint>& endpoints() const { return endpoints_; }

  // Of endpoints that are all avoided, the one whose time is up first. Requires a candidate.
  size_t choose(const std::vector<bool>& candidates) const;
  const Endpoint& preferred() const;
  // Whether it has lately kept a call waiting, and then failed.
  bool is_costly(size_t index) const;

  void note_answer(size_t index);
  void note_failure(size_t index, bool was_slow);

 private:
  struct Standing {
    layout::Instant avoided_until{};
    bool was_slow = false;
  };

  const std::vector<Endpoint> endpoints_;
  // Shuffled, so that a fleet spreads at the start, and again when a gateway fails.
  const std::vector<size_t> order_;
  const Clock& clock_;
  Diagnostics& diagnostics_;

  mutable std::mutex mutex_;
  std::vector<Standing> standings_;
  size_t current_;
};

}  // namespace crowfly::client
