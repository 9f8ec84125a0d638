#include <map>

#include "http/connection.h"

namespace crowfly::http {
namespace {

using namespace std::chrono_literals;

constexpr auto kIdleForTooLong = 5s;
constexpr auto kStalledForTooLong = 1s;

auto client_of(const Connection::Conduct& conduct) { return std::pair(conduct.address, conduct.tenant); }

}  // namespace

// One that does nothing goes before one that works, and then one of the client that has the most.
std::optional<size_t> connection_to_evict(std::span<const Connection::Conduct> admitted,
                                          const Connection::Conduct& newcomer) {
  std::map<decltype(client_of(newcomer)), size_t> slots;
  for (const Connection::Conduct& one : admitted) ++slots[client_of(one)];
  const size_t too_many = 2 * (slots[client_of(newcomer)] + 1);
  std::optional<size_t> worst;
  std::tuple<bool, size_t, Connection::Clock::duration> worst_rank;
  for (size_t index = 0; index < admitted.size(); ++index) {
    const Connection::Conduct& one = admitted[index];
    const size_t its_clients = slots[client_of(one)];
    const bool is_wasted = !one.tenant || one.arrears >= (one.is_idle ? kIdleForTooLong : kStalledForTooLong);
    const std::tuple rank(is_wasted, its_clients, one.arrears);
    if ((!is_wasted && its_clients <= too_many) || (worst && rank <= worst_rank)) continue;
    worst = index;
    worst_rank = rank;
  }
  return worst;
}

}  // namespace crowfly::http
