#include "sdk/fabric/fence.h"

#include <poll.h>

#include <algorithm>

#include "sdk/fabric/nvme/handshake.h"

namespace crowfly::fabric {
namespace {

using Verdict = Finding::Verdict;

constexpr std::chrono::milliseconds kFirstPause{10};

struct Answer {
  nvme::Status status = 0;
  uint32_t field = 0;  // Of the Connect, that the target objects to.

  bool operator==(const Answer&) const = default;
};

constexpr Answer kGone{nvme::specific_status(NVME_SC_CONNECT_INVALID_PARAM), nvme::kBadControllerId};

Answer probe(const Address& address, const Controller& controller, const ConnectOptions& options) try {
  const nvme::Response response = send_probe(address, controller, options, connector_for(address));
  return {response.status(), static_cast<uint32_t>(response.result)};
} catch (const Error& error) {
  throw Error(address.url() + ": the probe failed: " + error.what());
}

// Returns what the target says of a live controller.
Answer test_live(const Address& address, Queue& witness, const ConnectOptions& options) {
  const Answer answer = probe(address, witness.controller(), options);
  // So the witness has lived through every probe, and the target has not restarted.
  std::vector<std::byte> block(witness.limits().block_bytes);
  run(witness, {Opcode::read, 0, block});
  if (answer == kGone) throw SelfTestFailed("the target calls a live controller gone");
  if (answer.status == 0) throw SelfTestFailed("the target accepts a queue that cannot exist");
  return answer;
}

// A target takes a moment to notice the close.
void test_closed(const Address& address, std::unique_ptr<Queue> witness, const ConnectOptions& options) {
  const Controller closed = witness->controller();
  witness.reset();
  const platform::Flag never;
  const auto deadline = platform::Clock::now() + options.connect_timeout;
  for (auto pause = kFirstPause; platform::Clock::now() < deadline; pause *= 4) {
    platform::wait_for(never.descriptor(), POLLIN, std::min(deadline, platform::Clock::now() + pause), options.stop);
    if (probe(address, closed, options) == kGone) return;
  }
  throw SelfTestFailed("the target does not call a closed controller gone");
}

// Empty if a Connect can carry the name as it is. One that was cut short would be "gone".
std::string flaw_in(const std::string& host_nqn) try {
  check_nqn(host_nqn);
  return {};
} catch (const Error& error) {
  return std::string("its host NQN is not valid: ") + error.what();
}

}  // namespace

std::vector<Address> resolve_all(const Address& address, const ConnectOptions& options) {
  std::vector<Address> all;
  const auto deadline = platform::Clock::now() + options.connect_timeout;
  for (const platform::Endpoint& endpoint : platform::resolve(address.host, address.port, deadline, options.stop)) {
    const std::string host = platform::ip_address_of(endpoint);
    if (std::ranges::find(all, host, &Address::host) == all.end()) all.emplace_back(address).host = host;
  }
  return all;
}

std::vector<Finding> probe_controllers(const Address& address, std::unique_ptr<Queue> witness,
                                       std::span<const Controller> controllers, const ConnectOptions& options) {
  std::vector<Finding> findings(controllers.size());
  std::vector<Answer> answers(controllers.size());
  for (size_t i = 0; i < controllers.size(); ++i) {
    findings[i].cause = flaw_in(controllers[i].host_nqn);
    if (!findings[i].cause.empty()) continue;
    // No two controllers have one id at once.
    answers[i] = controllers[i].id == witness->controller().id ? kGone : probe(address, controllers[i], options);
  }
  const Answer live = test_live(address, *witness, options);
  test_closed(address, std::move(witness), options);

  for (size_t i = 0; i < controllers.size(); ++i) {
    if (!findings[i].cause.empty()) continue;
    if (answers[i] == kGone) {
      findings[i].verdict = Verdict::gone;
    } else if (answers[i].status == live.status) {
      findings[i].verdict = Verdict::connected;
    } else {
      findings[i].cause = "the target answers the probe with " + nvme::describe(answers[i].status, true);
    }
  }
  return findings;
}

}  // namespace crowfly::fabric
