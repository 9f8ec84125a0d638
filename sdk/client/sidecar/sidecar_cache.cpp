#include "sdk/client/sidecar/sidecar_cache.h"

#include <fmt/core.h>

#include "platform/error.h"
#include "sdk/client/direct/protocol.h"
#include "sdk/client/http/openssl_call.h"

namespace crowfly::client {
namespace {

constexpr std::chrono::milliseconds kLookEvery{5'000};
constexpr std::chrono::seconds kPatienceForKeys{2};

}  // namespace

protocol::PoolKeyList fetch_pool_keys(Service& service, const RetryOptions& retry) {
  Credentials keys;
  const auto reply = decode_reply<protocol::SealedPoolKeys>(get_route(service, "pool-keys", retry, &keys));
  try {
    const OpenSslCall opening;
    return reply.open(keys.secret_key);
  } catch (const layout::FormatError& error) {
    throw Error(ErrorKind::protocol, std::string("the gateway's reply is not valid: ") + error.what());
  }
}

bool SidecarCache::is_found(const layout::ClusterId& cluster, const std::stop_token& stop) {
  if (config_.sidecar_socket == kNoSocket) return false;
  if (platform::Clock::now() < next_look_.load()) return is_found_;
  // The others wait, or they would each connect to the devices meanwhile.
  std::unique_lock looking(looking_, std::defer_lock);
  while (!looking.try_lock_until(std::chrono::system_clock::now() + Poller::kTick)) throw_if_stopped(stop);
  if (platform::Clock::now() >= next_look_.load()) look(cluster, stop);
  return is_found_;
}

std::optional<LocalSocket> SidecarCache::find_socket(const layout::ClusterId& cluster) const {
  const bool is_named = !config_.sidecar_socket.empty();
  for (const bool is_for_all : {false, true}) {
    LocalSocket socket = is_named ? LocalSocket{config_.sidecar_socket} : LocalSocket::usual(cluster, is_for_all);
    try {
      const platform::Descriptor probe = platform::start_connecting(socket.endpoint());
      if (is_named || is_for_all || is_own_user(probe)) return socket;
    } catch (const platform::Error&) {
      if (is_named) break;
    }
  }
  return std::nullopt;
}

void SidecarCache::look(const layout::ClusterId& cluster, const std::stop_token& stop) {
  std::optional<Found> found;
  try {
    if (const auto socket = find_socket(cluster)) {
      protocol::PoolKeyList keys = fetch_pool_keys(service_, {stop, 1, kPatienceForKeys});
      found = Found{*socket, std::move(keys)};
    } else if (!config_.sidecar_socket.empty()) {
      throw platform::Error("nothing listens at " + config_.sidecar_socket);
    }
  } catch (const std::runtime_error& error) {
    throw_if_stopped(stop);
    service_.diagnostics().log(has_warned_.test_and_set() ? LogLevel::debug : LogLevel::warning,
                               fmt::format("reading without the sidecar: {}", error.what()));
  }
  const auto wait = found ? found->keys.period / 2 : kLookEvery;
  const std::lock_guard lock(mutex_);
  while (found && pollers_.size() < config_.engine_threads) pollers_.push_back(std::make_unique<Poller>());
  is_found_ = found.has_value();
  if (!found) is_in_use_ = false;
  found_ = std::move(found);
  next_look_ = platform::Clock::now() + wait;
}

std::shared_ptr<ChunkClient> SidecarCache::client_for(const engine::ChunkRange& range) {
  const std::lock_guard lock(mutex_);
  const protocol::PoolKeys* pool =
      found_ && found_->keys.cluster.id == range.cluster ? found_->keys.of_device(range.device) : nullptr;
  if (pool == nullptr) return nullptr;
  const layout::DeviceId first = pool->devices.front();
  const size_t poller = (number(range.device) + range.device_offset() / layout::kStripeUnitBytes) % pollers_.size();
  std::shared_ptr<ChunkClient>& client = clients_[{first, poller}];
  if (client) return client;
  const auto on_failure = [this](const std::string& cause) {
    service_.diagnostics().log(has_warned_.test_and_set() ? LogLevel::debug : LogLevel::warning,
                               "reading without the sidecar for a while: " + cause);
  };
  return client = std::make_shared<ChunkClient>(*pollers_[poller], [this, first] { return dial(first); }, on_failure);
}

ChunkClient::Connection SidecarCache::dial(layout::DeviceId device) const {
  std::unique_lock lock(mutex_);
  const std::optional<Found> found = found_;
  lock.unlock();
  const protocol::PoolKeys* pool = found ? found->keys.of_device(device) : nullptr;
  if (pool == nullptr) throw platform::Error("it is gone");
  return {std::make_unique<PoolStream>(platform::start_connecting(found->socket.endpoint()), found->socket.binding(),
                                       pool->current),
          found->keys.period / 2};
}

void SidecarCache::fetch(const engine::StoredRead& read, engine::Done done) {
  const auto client = client_for(read.range);
  if (!client) {
    return done(std::make_exception_ptr(engine::Error(engine::Fault::uncached, read.range.device, "no sidecar")));
  }
  client->fetch(read, [this, bytes = read.range.bytes, done = std::move(done)](const std::exception_ptr& error) {
    is_in_use_ = !error;
    if (!error) bytes_read_ += bytes;
    done(error);
  });
}

void SidecarCache::discard(const engine::ChunkRange& range) {
  if (const auto client = client_for(range)) client->discard(range);
}

}  // namespace crowfly::client
