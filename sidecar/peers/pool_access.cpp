#include "sidecar/peers/pool_access.h"

#include <spdlog/spdlog.h>

#include "platform/thread.h"

namespace crowfly::sidecar {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLeastKeyWait{250};
constexpr milliseconds kKeyWaitAfterFailure{2'000};
constexpr milliseconds kLongestKeyWait{60'000};
constexpr milliseconds kKeyPatience{5'000};

std::vector<PoolAccess::PoolPtr> ask_for_pools(client::Context& context, const std::stop_token& stop) {
  const client::RetryOptions retry{stop, 1, kKeyPatience};
  const protocol::PoolKeyList list = client::fetch_pool_keys(context.service, retry);
  // An embedded device admits a host NQN only while the access key that it was given to is good, and keys rotate.
  const auto known = context.devices.list(retry);
  if (std::ranges::any_of(known->devices, [](const protocol::Device& one) { return !one.host_nqn.empty(); }))
    context.devices.changed_since(known, retry);
  std::vector<PoolAccess::PoolPtr> pools;
  for (const protocol::PoolKeys& keys : list.pools) {
    // Others' reads bring no layouts, from which a client would learn that the devices have changed.
    context.devices.observe(list.cluster, {keys.devices.begin(), keys.devices.end()}, retry);
    PoolAccess::Pool pool{list.cluster.id, keys, list.period, {}, &context};
    for (const std::string& key : keys.accepted) pool.identities.push_back(client::PoolStream::identity_of(key));
    pools.push_back(std::make_shared<PoolAccess::Pool>(std::move(pool)));
  }
  return pools;
}

}  // namespace

PoolAccess::PoolAccess(Contexts contexts)
    : contexts_(std::move(contexts)), failures_(contexts_.size()), pools_(contexts_.size()) {
  thread_ = platform::start_thread("crowfly-pools", [this, wait = refresh()] { run(wait); });
}

PoolAccess::~PoolAccess() {
  stop_.request_stop();
  thread_.join();
}

void PoolAccess::run(milliseconds wait) {
  const std::stop_token stop = stop_.get_token();
  for (;; wait = refresh()) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, stop, kLeastKeyWait, [] { return false; });
    wake_.wait_for(lock, stop, wait - kLeastKeyWait, [this] { return is_wanted_soon_; });
    if (stop.stop_requested()) return;
    is_wanted_soon_ = false;
  }
}

milliseconds PoolAccess::refresh() {
  milliseconds wait = kLongestKeyWait;
  for (size_t index = 0; index < contexts_.size(); ++index) {
    std::optional<std::vector<PoolPtr>> pools;
    std::string failure;
    try {
      pools = ask_for_pools(*contexts_[index], stop_.get_token());
      for (const PoolPtr& pool : *pools) wait = std::min(wait, pool->period / 2);
    } catch (const client::FallbackNeeded& refusal) {
      pools.emplace();
      failure = refusal.what();
    } catch (const Error& error) {
      // While the gateway is away no pool's keys change, but a key that it refuses has lost them.
      if (error.http_status() / 100 == 4) pools.emplace();
      if (error.kind() != ErrorKind::cancelled) failure = error.what();
    }
    if (!failure.empty()) wait = std::min(wait, pools ? 5 * kKeyWaitAfterFailure : kKeyWaitAfterFailure);
    if (std::exchange(failures_[index], failure).empty() && !failure.empty()) {
      spdlog::warn("cannot get the keys by which the SDK and peers use the cache: {}", failure);
    }
    const std::lock_guard lock(mutex_);
    if (pools) pools_[index] = std::move(*pools);
  }
  return wait;
}

void PoolAccess::refresh_soon() {
  const std::lock_guard lock(mutex_);
  is_wanted_soon_ = true;
  wake_.notify_one();
}

PoolAccess::PoolPtr PoolAccess::find(const std::function<bool(const Pool&)>& is_wanted) const {
  const std::lock_guard lock(mutex_);
  for (const std::vector<PoolPtr>& of_context : pools_) {
    for (const PoolPtr& pool : of_context) {
      if (is_wanted(*pool)) return pool;
    }
  }
  return nullptr;
}

PoolAccess::PoolPtr PoolAccess::of_device(const layout::ClusterId& cluster, layout::DeviceId device) const {
  return find([&](const Pool& pool) { return pool.cluster == cluster && pool.has(device); });
}

PoolAccess::PoolPtr PoolAccess::of_key(const std::string& key) const {
  return find([&key](const Pool& pool) { return std::ranges::count(pool.keys.accepted, key) > 0; });
}

std::optional<std::string> PoolAccess::key_with_identity(const std::string& identity) {
  const PoolPtr pool = find([&identity](const Pool& one) { return std::ranges::count(one.identities, identity) > 0; });
  if (!pool) return std::nullopt;
  return pool->keys.accepted[std::ranges::find(pool->identities, identity) - pool->identities.begin()];
}

std::optional<layout::ClusterId> PoolAccess::cluster() const {
  const PoolPtr pool = find([](const Pool&) { return true; });
  return pool ? std::optional(pool->cluster) : std::nullopt;
}

}  // namespace crowfly::sidecar
