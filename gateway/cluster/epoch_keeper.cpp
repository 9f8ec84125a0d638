#include "gateway/cluster/epoch_keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>

#include "gateway/cluster/labelled_target.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {

EpochKeeper::EpochKeeper(ClusterCatalog& cluster, MaintenanceCatalog& maintenance, Membership& membership,
                         DeviceRegistry& registry, fabric::ConnectOptions connect,
                         std::function<void(const std::string&)> taken_over)
    : cluster_(cluster),
      maintenance_(maintenance),
      membership_(membership),
      registry_(registry),
      connect_(std::move(connect)),
      taken_over_(std::move(taken_over)),
      changes_(Loop::wait_for([&] { return cluster.cluster(); }).changes) {
  connect_.reads_health = true;
}

Task<> EpochKeeper::run_once(bool is_urgent) {
  const std::lock_guard lock(running_);
  devices_ = registry_.own();
  const ClusterRecord cluster = co_await cluster_.cluster();
  std::erase_if(devices_.devices, [&](const protocol::Device& device) {
    return std::ranges::count(cluster.devices, device.id, &DeviceRecord::id) == 0;
  });
  auto epochs = visit_labels(std::nullopt);
  // Another gateway of this catalog may have raised it meanwhile.
  const ClusterRecord later = co_await cluster_.cluster();
  bool has_gone_back = false;
  bool is_one_behind = false;
  bool has_one_gone = false;  // Since the last epoch.
  for (size_t i = 0; i < epochs.size(); ++i) {
    const auto record = std::ranges::find(cluster.devices, devices_.devices[i].id, &DeviceRecord::id);
    floors_[record->id] = record->labelled_epoch;
    // A gateway that was paused while it wrote the labels leaves the same sign, and costs a needless verification.
    if (epochs[i] && *epochs[i] < record->labelled_epoch) {
      co_await maintenance_.mark_unverified(record->id);
      spdlog::warn(
          "device {} may have lost writes, so all that it holds will be verified: it is labelled with epoch {}, not {}",
          number(record->id), *epochs[i], record->labelled_epoch);
      floors_[record->id] = *epochs[i];
      has_gone_back = true;
    }
    is_one_behind |= epochs[i] && *epochs[i] < cluster.state.epoch && !record->is_draining;
    has_one_gone |= !epochs[i] && record->labelled_epoch == cluster.state.epoch;
    if (epochs[i] <= later.state.epoch) continue;
    co_return taken_over_(fmt::format("device {} is labelled with epoch {}, and this catalog is at {}",
                                      number(devices_.devices[i].id), *epochs[i], later.state.epoch));
  }
  // A device that has come back counts in full towards a quorum only once it has the latest epoch.
  const bool has_news = cluster.changes != changes_ || is_one_behind || (has_one_gone && is_urgent);
  const bool is_due = has_news && (is_urgent || membership_.leads());
  if (!is_due && !has_gone_back) co_return;
  const Membership::LabelLock labels(membership_, std::chrono::seconds(2));

  const uint64_t epoch = co_await cluster_.raise_epoch();
  epochs = visit_labels(epoch);
  std::set<layout::DeviceId> labelled;
  for (size_t i = 0; i < epochs.size(); ++i) {
    if (epochs[i]) labelled.insert(devices_.devices[i].id);
  }
  if (labelled.empty()) co_return;
  changes_ = cluster.changes;
  co_await cluster_.record_labels(labelled, epoch);
}

// All at once, so that devices that are down cost one timeout between them.
std::vector<std::optional<uint64_t>> EpochKeeper::visit_labels(std::optional<uint64_t> new_epoch) const {
  std::vector<std::future<std::optional<uint64_t>>> visits;
  visits.reserve(devices_.devices.size());
  for (const protocol::Device& device : devices_.devices) {
    visits.push_back(std::async(std::launch::async, [&] { return visit_label(device, new_epoch); }));
  }
  std::vector<std::optional<uint64_t>> epochs;
  epochs.reserve(visits.size());
  for (auto& visit : visits) epochs.push_back(visit.get());
  return epochs;
}

std::optional<uint64_t> EpochKeeper::visit_label(const protocol::Device& device,
                                                 std::optional<uint64_t> new_epoch) const {
  std::optional<uint64_t> epoch;
  visit_labelled(devices_.cluster.id, device, connect_, [&](LabelledTarget& target, layout::Label label) {
    registry_.note_health(device.id, target.health());
    if (new_epoch && label.epoch < floors_.at(device.id)) return;
    if (new_epoch > label.epoch) {
      label.epoch = *new_epoch;
      target.write_labels(label);
    }
    epoch = label.epoch;
  });
  return epoch;
}

}  // namespace crowfly::gateway
