#include "sdk/client/s3/retry_state.h"

#include <algorithm>
#include <utility>

namespace crowfly::client {

RetryState::RetryState(EndpointSelector& selector)
    : selector_(selector), attempts_(selector.endpoints().size()), candidates_(attempts_.size(), true) {}

size_t RetryState::choose() { return chosen_ = selector_.choose(candidates_); }

bool RetryState::should_hurry() const {
  if (attempts_.size() == 1 || attempts_[chosen_].is_made) return false;
  return std::ranges::count(attempts_, false, &LastAttempt::is_made) > 1 || selector_.is_costly(chosen_);
}

void RetryState::note(Fault fault, bool was_slow, std::string cause) {
  attempts_[chosen_] = {true, true, fault, was_slow, std::move(cause)};
}

RetryState::Step RetryState::plan(bool has_attempts, bool may_go_on) {
  const LastAttempt& last = attempts_[chosen_];
  if (last.fault != Fault::none && (has_attempts || may_go_on)) {
    // A gateway that is only busy is a better bet than one that hung, which is left until last.
    const bool spares_costly = has_attempts && last.fault == Fault::unavailable && !last.was_slow;
    for (size_t index = 0; index < attempts_.size(); ++index) {
      const LastAttempt& attempt = attempts_[index];
      const bool is_due =
          has_attempts ? !attempt.is_of_this_round && attempt.fault != Fault::untrusted : !attempt.is_made;
      candidates_[index] = is_due && !(spares_costly && selector_.is_costly(index));
    }
    if (has_candidate()) return Step::at_once;
  }
  begin_round();
  return has_attempts && has_candidate() ? Step::after_pause : Step::give_up;
}

void RetryState::begin_round() {
  for (size_t index = 0; index < attempts_.size(); ++index) {
    attempts_[index].is_of_this_round = false;
    candidates_[index] = attempts_[index].fault != Fault::untrusted;
  }
}

bool RetryState::all_refuse() const {
  return std::ranges::all_of(attempts_, [](const LastAttempt& attempt) {
    return attempt.is_of_this_round && attempt.fault == Fault::refused;
  });
}

std::string RetryState::account() const {
  std::string text;
  for (size_t index = 0; index < attempts_.size(); ++index) {
    if (!attempts_[index].is_made) continue;
    text.append(text.empty() ? "" : "; ").append(selector_.endpoints()[index].url()).append(": ");
    text += attempts_[index].cause;
  }
  return text;
}

bool RetryState::has_candidate() const { return std::ranges::count(candidates_, true) > 0; }

}  // namespace crowfly::client
