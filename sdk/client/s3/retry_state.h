#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "sdk/client/s3/endpoint_selector.h"

namespace crowfly::client {

// What an attempt that did not succeed says of its endpoint.
enum class Fault {
  none,         // It answered as any other would have.
  unavailable,  // 502, 503 or 504.
  broken,       // The exchange broke off, or timed out.
  refused,      // No connection could be made.
  untrusted,
};

// What one call has tried, and which endpoint it tries next. A round asks each once, with no pause.
class RetryState {
 public:
  enum class Step { at_once, after_pause, give_up };

  explicit RetryState(EndpointSelector& selector);

  // The endpoint for the next attempt.
  size_t choose();
  // Whether a call that has little time should keep some of it for the other endpoints.
  bool should_hurry() const;

  // These are about the endpoint that was chosen last.
  void note(Fault fault, bool was_slow, std::string cause);
  // With no attempts left, a call that `may_go_on` still gets one at each endpoint that it has not asked.
  Step plan(bool has_attempts, bool may_go_on);

  void begin_round();
  bool all_refuse() const;
  // Each endpoint that failed, with its last cause.
  std::string account() const;

 private:
  struct LastAttempt {
    bool is_made = false;
    bool is_of_this_round = false;
    Fault fault = Fault::none;
    bool was_slow = false;
    std::string cause;
  };

  bool has_candidate() const;

  EndpointSelector& selector_;
  std::vector<LastAttempt> attempts_;  // By endpoint, as are the candidates.
  std::vector<bool> candidates_;
  size_t chosen_ = 0;
};

}  // namespace crowfly::client
