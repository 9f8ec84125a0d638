#include "sidecar/peers/peers.h"

#include <netinet/in.h>
#include <spdlog/spdlog.h>

#include <condition_variable>

#include "platform/error.h"
#include "platform/thread.h"
#include "sidecar/peers/rendezvous.h"

namespace crowfly::sidecar {
namespace {

constexpr std::chrono::seconds kLookUpEvery{5};

// Both families keep it at the same place.
in_port_t& port_in(platform::Endpoint& endpoint) { return reinterpret_cast<sockaddr_in*>(&endpoint.storage)->sin_port; }

bool is_wildcard(const platform::Endpoint& endpoint) {
  const std::string address = platform::ip_address_of(endpoint);
  return address == "0.0.0.0" || address == "::";
}

// The address that this machine would send from, which is the destination itself if that is one of its own. It sends
// nothing.
std::optional<platform::Endpoint> source_towards(platform::Endpoint destination) {
  const platform::Descriptor probe(socket(destination.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                                   "cannot make a socket");
  platform::Endpoint source{.length = sizeof source.storage};
  if (connect(probe.get(), destination.address(), destination.length) != 0) return std::nullopt;
  if (getsockname(probe.get(), source.address(), &source.length) != 0) return std::nullopt;
  return source;
}

}  // namespace

std::string address_text(const platform::Endpoint& endpoint) {
  platform::Endpoint copy = endpoint;
  return http::Endpoint{platform::ip_address_of(endpoint), ntohs(port_in(copy))}.text();
}

Peers::Peers(std::vector<http::Endpoint> names, const platform::Endpoint& own, size_t threads, PoolAccess& pools,
             prometheus::Registry& registry)
    : names_(std::move(names)),
      own_(own),
      pools_(pools),
      known_(prometheus::BuildGauge()
                 .Name("crowfly_sidecar_peers")
                 .Help("Other sidecars that it knows of.")
                 .Register(registry)
                 .Add({})),
      failures_(prometheus::BuildCounter()
                    .Name("crowfly_sidecar_peer_failures_total")
                    .Help("Times that a peer was left out for a while, for being away, slow or wrong.")
                    .Register(registry)
                    .Add({})),
      resolved_(names_.size()),
      has_warned_(names_.size()) {
  while (pollers_.size() < threads) pollers_.push_back(std::make_unique<client::Poller>());
  look_up();
  thread_ = platform::start_thread("crowfly-peers", [this] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const std::stop_token stop = stop_.get_token();
    while (
        !std::condition_variable_any().wait_for(lock, stop, kLookUpEvery, [&stop] { return stop.stop_requested(); })) {
      try {
        look_up();
      } catch (const platform::Error& error) {
        spdlog::warn("cannot look for peers: {}", error.what());
      }
    }
  });
}

Peers::~Peers() {
  stop_.request_stop();
  thread_.join();
}

// A name that cannot be looked up keeps its last meaning.
std::map<std::string, platform::Endpoint> Peers::addresses() {
  std::map<std::string, platform::Endpoint> all;
  platform::Endpoint own = own_;
  for (size_t index = 0; index < names_.size(); ++index) {
    const auto& [host, port] = names_[index];
    try {
      resolved_[index] = platform::resolve(host, port != 0 ? port : ntohs(port_in(own)),
                                           platform::Clock::now() + kLookUpEvery, stop_.get_token());
      has_warned_[index] = false;
    } catch (const platform::Error& error) {
      if (!has_warned_[index] && !stop_.stop_requested()) spdlog::warn("cannot find peers: {}", error.what());
      has_warned_[index] = true;
    }
    // A node with an address of each family is still one peer.
    const auto is_of_own_family = [this](const platform::Endpoint& one) {
      return one.storage.ss_family == own_.storage.ss_family;
    };
    const bool has_own_family = std::ranges::any_of(resolved_[index], is_of_own_family);
    for (const platform::Endpoint& endpoint : resolved_[index]) {
      if (is_of_own_family(endpoint) == has_own_family) all.emplace(address_text(endpoint), endpoint);
    }
  }
  if (all.size() > kMostPeers) {
    if (members_.size() < kMostPeers) spdlog::warn("there are {} peers, of which it uses {}", all.size(), kMostPeers);
    all.erase(std::next(all.begin(), kMostPeers), all.end());
  }
  // People often list only the others.
  if (!all.empty() && std::ranges::none_of(all, [this](const auto& one) { return is_self(one.second); })) {
    platform::Endpoint self = is_wildcard(own_) ? source_towards(all.begin()->second).value_or(own_) : own_;
    port_in(self) = port_in(own);
    all.emplace(address_text(self), self);
  }
  return all;
}

bool Peers::is_self(platform::Endpoint endpoint) const {
  platform::Endpoint own = own_;
  if (port_in(endpoint) != port_in(own)) return false;
  if (!is_wildcard(own) || platform::is_loopback(endpoint))
    return is_wildcard(own) || address_text(own) == address_text(endpoint);
  const auto source = source_towards(endpoint);
  return source && platform::ip_address_of(*source) == platform::ip_address_of(endpoint);
}

void Peers::look_up() {
  std::vector<Member> members;
  for (const auto& [address, endpoint] : addresses()) {
    members.push_back({address, endpoint, peer_hash(address), is_self(endpoint)});
  }
  known_.Set(static_cast<double>(std::ranges::count(members, false, &Member::is_self)));
  const std::lock_guard lock(mutex_);
  for (Member& old : members_) {
    const auto same = std::ranges::lower_bound(members, old.address, {}, &Member::address);
    if (same != members.end() && same->address == old.address) same->clients = std::move(old.clients);
  }
  members_ = std::move(members);
}

std::shared_ptr<engine::ChunkCache> Peers::home_of(const engine::ChunkRange& range) {
  const PoolAccess::PoolPtr pool = pools_.of_device(range.cluster, range.device);
  if (!pool) return nullptr;
  const uint64_t run = run_hash(range);
  // If so many in a row have failed, the fault is likely this node's.
  constexpr int kMostCandidates = 3;
  const std::lock_guard lock(mutex_);
  uint64_t below = UINT64_MAX;
  for (int candidate = 0; candidate < kMostCandidates; ++candidate) {
    Member* best = nullptr;
    uint64_t best_score = 0;
    for (Member& member : members_) {
      const uint64_t its = score(member.hash, run);
      if (its >= below || its < best_score) continue;
      best = &member;
      best_score = its;
    }
    if (best == nullptr || best->is_self) break;
    if (auto client = client_of(*best, *pool); client->takes_reads()) return client;
    below = best_score;
  }
  return nullptr;
}

std::shared_ptr<client::ChunkClient> Peers::client_of(Member& member, const PoolAccess::Pool& pool) {
  const layout::DeviceId device = pool.keys.devices.front();
  std::shared_ptr<client::ChunkClient>& client = member.clients[device];
  if (client) return client;
  auto dial = [this, endpoint = member.endpoint, cluster = pool.cluster, device]() -> client::ChunkClient::Connection {
    const PoolAccess::PoolPtr now = pools_.of_device(cluster, device);
    if (!now) throw platform::Error("this sidecar has lost its access to the pool");
    return {std::make_unique<client::PoolStream>(platform::start_connecting(endpoint), client::kPeerBinding,
                                                 now->keys.current),
            now->period / 2};
  };
  auto on_failure = [this, address = member.address, last = std::string()](const std::string& cause) mutable {
    failures_.Increment();
    spdlog::log(std::exchange(last, cause) == cause ? spdlog::level::debug : spdlog::level::warn,
                "leaving out the peer {} for a while: {}", address, cause);
  };
  client::Poller& poller = *pollers_[static_cast<size_t>(&member - members_.data()) % pollers_.size()];
  return client = std::make_shared<client::ChunkClient>(poller, std::move(dial), std::move(on_failure));
}

}  // namespace crowfly::sidecar
