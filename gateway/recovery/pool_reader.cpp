#include "gateway/recovery/pool_reader.h"

#include <algorithm>
#include <future>

#include "gateway/cluster/device_scan.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

std::string read_blocks(LabelledTarget& target, uint64_t first_block, uint64_t count) {
  std::string blocks(count * kBlockBytes, '\0');
  target.read(first_block, std::as_writable_bytes(std::span(blocks)));
  return blocks;
}

void read_fence(PoolReader::Device& device) {
  layout::LabelBlock block{};
  device.target.read(kFenceBlock, block);
  device.fence = decode_fence(block, device.label.cluster, device.label.device);
}

void read_label_area(PoolReader::Device& device) {
  read_fence(device);
  device.anchor.reset();
  for (const uint64_t slot : anchor_slots(device.label.blocks)) {
    std::string blocks = read_blocks(device.target, slot, 1);
    if (const uint64_t count = anchor_blocks(blocks); count > 1)
      blocks += read_blocks(device.target, slot + 1, count - 1);
    std::optional<SealedAnchor> found = decode_sealed_anchor(blocks);
    if (!found || found->cluster != device.label.cluster) continue;
    if (!device.anchor || found->age() > device.anchor->age()) device.anchor = std::move(found);
  }
}

}  // namespace

LogScan PoolReader::Device::scan(const JournalLog& log, uint64_t first_block,
                                 const std::function<void(std::string_view)>& take) {
  const auto read = [this](const layout::Extent& extent, std::span<std::byte> into) {
    target.read(extent.first_block, into);
  };
  return scan_log(log, first_block, read, take);
}

bool PoolReader::reach(const std::vector<fabric::Address>& paths) {
  std::vector<std::pair<fabric::Address, std::future<std::optional<Device>>>> visits;
  for (const fabric::Address& path : rdma_first(paths)) {
    if (!tried_.insert(path.url()).second) continue;
    const auto visit = [this, path, cluster = cluster_]() -> std::optional<Device> {
      LabelledTarget target(path, connect_);
      const std::optional<layout::Label> label = target.label();
      if (!label || (!takes_any_cluster_ && label->cluster != cluster)) return std::nullopt;
      Device device{std::move(target), *label};
      read_label_area(device);
      return device;
    };
    visits.emplace_back(path, std::async(std::launch::async, visit));
  }
  const size_t before = devices_.size();
  for (auto& [path, visit] : visits) {
    std::optional<Device> found;
    try {
      if (auto device = visit.get()) {
        found.emplace(std::move(*device));
      } else {
        unlabelled_.push_back(path);
      }
    } catch (const std::runtime_error& error) {
      failures_.emplace_back(error.what());
    }
    if (!found) continue;
    if (cluster_.value_or(found->label.cluster) != found->label.cluster) {
      refuse("{} and {} belong to different clusters", devices_.begin()->second.target.url(), found->target.url());
    }
    cluster_ = found->label.cluster;
    // Of two copies of one device, the older would hide the newer's frames.
    const auto known = devices_.find(found->label.device);
    if (known != devices_.end() && known->second.label.epoch < found->label.epoch) devices_.erase(known);
    devices_.try_emplace(found->label.device, std::move(*found));
  }
  return devices_.size() > before;
}

bool PoolReader::reach(const Anchor& anchor) {
  std::vector<fabric::Address> paths;
  for (const Anchor::Device& device : anchor.devices) {
    if (devices_.contains(device.id)) continue;
    for (const std::string& path : device.paths) paths.push_back(fabric::Address::parse(path));
  }
  // What is at a remembered path now may be another cluster's.
  PoolReader more(anchor.cluster, connect_);
  more.tried_ = tried_;
  more.reach(paths);
  tried_ = std::move(more.tried_);
  std::ranges::move(more.failures_, std::back_inserter(failures_));
  const size_t before = devices_.size();
  devices_.merge(more.devices_);
  return devices_.size() > before;
}

void PoolReader::for_each(const std::function<void(Device&)>& visit) {
  std::map<layout::DeviceId, std::future<void>> visits;
  for (auto& [id, device] : devices_) visits[id] = std::async(std::launch::async, std::cref(visit), std::ref(device));
  for (auto& [id, one] : visits) {
    try {
      one.get();
    } catch (const fabric::Error& error) {
      failures_.push_back(devices_.at(id).target.url() + ": " + error.what());
      devices_.erase(id);
    }
  }
}

void PoolReader::look_again() {
  for_each(read_label_area);
  for (const fabric::Address& path : unlabelled_) tried_.erase(path.url());
  reach(std::exchange(unlabelled_, {}));
}

void PoolReader::leave_out_all_but(const Anchor& anchor) {
  std::erase_if(devices_, [&anchor](const auto& entry) {
    return std::ranges::count(anchor.devices, entry.first, &Anchor::Device::id) == 0;
  });
}

void PoolReader::raise_fences(uint64_t term) {
  for_each([term](Device& device) {
    layout::LabelBlock block = encode_fence(device.label.cluster, device.label.device, term);
    device.target.write_durably(kFenceBlock, block);
  });
  for_each(read_label_area);
  for (const auto& [id, device] : devices_) {
    if (device.fence != term) refuse("another gateway is taking device {} over at the same time", number(id));
  }
}

std::optional<SealedAnchor> PoolReader::newest_anchor() const {
  std::optional<SealedAnchor> newest;
  for (const auto& [id, device] : devices_) {
    if (device.anchor && (!newest || device.anchor->age() > newest->age())) newest = device.anchor;
  }
  return newest;
}

std::optional<Anchor> PoolReader::open_newest_anchor(
    const std::function<std::vector<MasterKey>(const SealedAnchor&)>& keys) {
  for (;;) {
    const std::optional<SealedAnchor> sealed = newest_anchor();
    if (!sealed) return std::nullopt;
    Anchor anchor = sealed->open(keys(*sealed));
    if (!reach(anchor)) return anchor;
  }
}

std::set<layout::DeviceId> PoolReader::ids() const {
  std::set<layout::DeviceId> all;
  for (const auto& [id, device] : devices_) all.insert(id);
  return all;
}

uint64_t PoolReader::highest_epoch() const {
  uint64_t highest = 0;
  for (const auto& [id, device] : devices_) highest = std::max(highest, device.label.epoch);
  return highest;
}

uint64_t PoolReader::highest_term() const {
  uint64_t highest = 0;
  for (const auto& [id, device] : devices_)
    highest = std::max({highest, device.fence, device.anchor ? device.anchor->term : 0});
  return highest;
}

}  // namespace crowfly::gateway
