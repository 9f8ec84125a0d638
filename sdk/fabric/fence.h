#pragma once

// Asks a target whether other hosts' controllers still exist. docs/operating/fencing.md says why the answers can be
// trusted.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

struct Finding {
  enum class Verdict {
    gone,       // None of its commands can land any more.
    connected,  // It, or a later controller with the same id and, except on SPDK, host NQN.
    unknown,
  };

  Verdict verdict = Verdict::unknown;
  std::string cause;  // Why it is unknown.
};

// The target does not answer the probe in a way that tells a live controller from a closed one.
class SelfTestFailed : public Error {
 public:
  using Error::Error;
};

// The address once for each IP address that its host stands for. Each may be a target of its own. Throws Error.
std::vector<Address> resolve_all(const Address& address, const ConnectOptions& options);

// A finding for each of `controllers`, which must all have been made before `witness`. That is an idle queue to the
// same address, through which the caller has seen that this is the right target, since any other also answers "gone".
// It is the self-test's live controller, and then its closed one. Requires an address from resolve_all().
// Blocks for at most connect_timeout a step, or until options.stop. Throws Error.
std::vector<Finding> probe_controllers(const Address& address, std::unique_ptr<Queue> witness,
                                       std::span<const Controller> controllers, const ConnectOptions& options);

}  // namespace crowfly::fabric
