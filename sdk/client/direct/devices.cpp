#include "sdk/client/direct/devices.h"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/priority.h"
#include "sdk/client/direct/protocol.h"

namespace crowfly::client {
namespace {

constexpr std::chrono::seconds kReportPatience{1};

// Paths in their normal form, without those that this release cannot use. A server never gets to name a local file.
std::vector<std::string> fabric_paths(const std::vector<std::string>& paths) {
  std::vector<std::string> usable;
  for (const std::string& path : paths) {
    try {
      const auto address = fabric::Address::parse(path);
      if (address.transport != fabric::Transport::block) usable.push_back(address.url());
    } catch (const fabric::Error&) {
      continue;
    }
  }
  return usable;
}

bool is_same(const protocol::DeviceList& a, const protocol::DeviceList& b) {
  return a.cluster == b.cluster &&
         std::ranges::equal(a.devices, b.devices, [](const protocol::Device& left, const protocol::Device& right) {
           return left.id == right.id && left.blocks == right.blocks && left.paths == right.paths &&
                  left.host_nqn == right.host_nqn;
         });
}

}  // namespace

void add_devices(DeviceSet& devices, std::span<const layout::Segment> segments) {
  for (const layout::Segment& segment : segments) {
    for (const layout::Shard& shard : segment.shards) devices.insert(shard.extent.device);
  }
}

Devices::Devices(const Config& config, Service& service, Fallbacks& fallbacks)
    : service_(service), sidecar_(config, service) {
  options_.threads = config.engine_threads;
  options_.connect.host_nqn = config.host_nqn;
  options_.connect.connect_timeout = config.connect_timeout;
  options_.connect.command_timeout = config.device_timeout;
  options_.connect.keep_alive_timeout = config.keep_alive_timeout;
  options_.on_path_fallback = [&fallbacks](layout::DeviceId device, const std::string& reason) {
    fallbacks.note_next_path(fmt::format("device {}: {}", number(device), reason));
  };
  options_.on_advice = [this](const std::string& advice) { service_.diagnostics().log(LogLevel::warning, advice); };
  options_.on_damage = [this](const layout::BlobVersion& blob) { suspects_.add(blob); };
  options_.hedge_after = config.hedge_after;
  options_.busy_poll = config.busy_poll;
  options_.reads_attached = config.use_attached;
  options_.on_connected = [this](layout::DeviceId device, fabric::Transport transport) {
    const std::lock_guard lock(mutex_);
    reached_by_[device] = transport;
  };
}

std::shared_ptr<const protocol::DeviceList> Devices::current() const {
  const std::lock_guard lock(mutex_);
  return list_;
}

std::shared_ptr<const protocol::DeviceList> Devices::list(const RetryOptions& retry) {
  if (auto known = current()) return known;
  replace(nullptr, retry);
  return current();
}

void Devices::observe(const protocol::ClusterState& cluster, const DeviceSet& named, const RetryOptions& retry) {
  const auto known = current();
  const auto is_listed = [&known](layout::DeviceId id) {
    return std::ranges::find(known->devices, id, &protocol::Device::id) != known->devices.end();
  };
  if (!known || known->cluster != cluster || !std::ranges::all_of(named, is_listed)) replace(known, retry);
}

bool Devices::changed_since(const std::shared_ptr<const protocol::DeviceList>& known, const RetryOptions& retry) {
  if (current() == known) replace(known, retry);
  return current() != known;
}

void Devices::replace(const std::shared_ptr<const protocol::DeviceList>& stale, const RetryOptions& retry) {
  auto fresh = decode_reply<protocol::DeviceList>(get_route(service_, "devices", retry));
  for (protocol::Device& device : fresh.devices) device.paths = fabric_paths(device.paths);

  const std::lock_guard lock(mutex_);
  if (list_ && is_same(*list_, fresh)) return;
  // Of two fetches at once, the later list may arrive first.
  if (list_ != stale && list_->cluster.id == fresh.cluster.id && list_->cluster.epoch > fresh.cluster.epoch) return;
  list_ = std::make_shared<protocol::DeviceList>(std::move(fresh));
  if (engine_) engine_->set_devices(*list_);
}

void Devices::report_damage(const std::stop_token& stop) {
  const protocol::DamageReport report{suspects_.take()};
  if (report.blobs.empty()) return;
  try {
    post(service_, "report", report, service_.endpoint().url(), {stop, 1, kReportPatience});
  } catch (const Error& error) {
    service_.diagnostics().log(LogLevel::info, std::string("could not report damaged bytes: ") + error.what());
  }
}

void Devices::set_priority(uint32_t priority) {
  const std::lock_guard lock(mutex_);
  priority_ = std::min(priority, protocol::kMostPriority);
  if (engine_) engine_->set_priority(priority_);
}

engine::Engine& Devices::engine() {
  const std::lock_guard lock(mutex_);
  if (!engine_) {
    engine_ = std::make_unique<engine::Engine>(options_);
    engine_->set_priority(priority_);
    if (list_) engine_->set_devices(*list_);
  }
  return *engine_;
}

engine::Traffic Devices::traffic() const {
  const std::lock_guard lock(mutex_);
  return engine_ ? engine_->traffic() : engine::Traffic{};
}

engine::ChunkCache* Devices::cache(const RetryOptions& retry) {
  if (own_cache_ != nullptr) return own_cache_;
  return sidecar_.is_found(list(retry)->cluster.id, retry.stop) ? &sidecar_ : nullptr;
}

Route Devices::read_route(const DeviceSet& used) const {
  return sidecar_.is_in_use() ? Route{Path::direct, "sidecar"} : route(used);
}

Route Devices::route(const DeviceSet& used) const {
  const std::lock_guard lock(mutex_);
  std::set<fabric::Transport> transports;
  for (const auto& [device, transport] : reached_by_) {
    if (used.empty() || used.contains(device)) transports.insert(transport);
  }
  // An empty object needs no connection, and goes by the one that would have been tried.
  if (transports.empty() && list_ && !list_->devices.empty() && !list_->devices[0].paths.empty()) {
    transports.insert(fabric::Address::parse(list_->devices[0].paths[0]).transport);
  }
  if (transports.erase(fabric::Transport::attached) > 0 && transports.empty()) return {Path::direct, "kernel"};
  return {Path::direct, transports == std::set{fabric::Transport::rdma} ? "rdma" : "tcp"};
}

}  // namespace crowfly::client
