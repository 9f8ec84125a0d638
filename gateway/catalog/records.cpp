#include "gateway/catalog/records.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "layout/label.h"
#include "platform/random.h"

namespace crowfly::gateway {

constexpr size_t kTimeBytes = 6;

WallTime wall_time() { return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()); }

layout::BlobId new_blob_id() {
  auto id = layout::BlobId::from_raw(platform::random_bytes(sizeof(layout::BlobId)));
  const uint64_t now = wall_time().time_since_epoch().count();
  for (size_t i = 0; i < kTimeBytes; ++i) id.bytes[i] = static_cast<char>(now >> (8 * (kTimeBytes - 1 - i)));
  return id;
}

WallTime time_of(const layout::BlobId& id) {
  int64_t milliseconds = 0;
  for (size_t i = 0; i < kTimeBytes; ++i) milliseconds = milliseconds << 8 | static_cast<uint8_t>(id.bytes[i]);
  return WallTime(std::chrono::milliseconds(milliseconds));
}

std::string to_text(VersionId version) {
  return version == kNullVersion ? "null" : fmt::format("{:016x}", static_cast<uint64_t>(version));
}

std::optional<VersionId> version_from_text(std::string_view text) {
  uint64_t row = 0;
  std::from_chars(text.data(), text.data() + text.size(), row, 16);
  return text == to_text(VersionId{row}) ? std::optional(VersionId{row}) : std::nullopt;
}

FoundDeleteMarker::FoundDeleteMarker(const ObjectName& name, const Object& marker)
    : Error(name.version ? Error(Code::method_not_allowed, "The version is a delete marker, and can only be deleted.",
                                 {{"ResourceType", "DeleteMarker"}})
                         : no_such_key(name.key)),
      version(marker.version),
      modified_at(marker.summary.modified_at) {}

Error no_such_key(const std::string& key) {
  return {Code::no_such_key, "The specified key does not exist.", {{"Key", key}}};
}

Error no_such_version(const std::string& key, const std::string& version) {
  return {Code::no_such_version, "The specified version does not exist.", {{"Key", key}, {"VersionId", version}}};
}

std::string_view storage_class_of(const Fields& attributes) {
  return find(attributes, kStorageClassHeader).value_or(kStandardStorageClass);
}

void set_storage_class(Fields& attributes, std::string_view storage_class) {
  std::erase_if(attributes, [](const auto& field) { return field.first == kStorageClassHeader; });
  if (storage_class != kStandardStorageClass)
    attributes.emplace(attributes.begin(), kStorageClassHeader, storage_class);
}

void drop_origin(Fields& attributes) {
  std::erase_if(attributes, [](const auto& field) { return field.first == "x-crowfly-origin"; });
}

bool etag_is_in(const std::string& etag, const std::vector<std::string>& list) {
  return std::any_of(list.begin(), list.end(), [&](const std::string& one) { return one == etag || one == "*"; });
}

Error precondition_failed(const std::string& header) {
  return {Code::precondition_failed,
          "At least one of the pre-conditions you specified did not hold",
          {{"Condition", header}}};
}

Error unknown_reservation() {
  return {Code::outcome_unknown, "There is no record of this reservation; results are kept for an hour."};
}

Error too_few_devices(const layout::Scheme& scheme, const layout::Pool& pool, const std::set<layout::DeviceId>& down) {
  std::string numbers;
  for (const layout::DeviceId device : down) {
    if (std::ranges::count(pool.ring(), device, &layout::Pool::Member::id) == 0) continue;
    numbers += (numbers.empty() ? "" : ", ") + std::to_string(number(device));
  }
  const std::string spread =
      scheme.jbofs == 0 ? "" : fmt::format(", at most {} of them in one JBOF", scheme.most_per_jbof());
  return {Code::service_unavailable,
          fmt::format("The write cannot get its redundancy, {}: it needs {} devices{}, and these are down: {}.",
                      scheme.name(), scheme.parity + 1, spread, numbers.empty() ? "none" : numbers)};
}

uint64_t headroom_blocks(const DeviceRecord& device, const layout::Scheme& of_pool, uint64_t journal_reserve_blocks) {
  return std::max(of_pool.parity > 0 ? device.blocks / kHeadroomsPerDevice : 0,
                  device.pool == kDefaultPool ? journal_reserve_blocks : 0);
}

uint64_t ClusterRecord::headroom_blocks(const DeviceRecord& device) const {
  return gateway::headroom_blocks(device, pools.at(device.pool), journal_reserve_blocks);
}

layout::Pool pool_of(const std::vector<DeviceRecord>& devices, PoolId pool) {
  std::vector<layout::Pool::Member> members;
  for (const DeviceRecord& device : devices) {
    if (!device.is_draining && device.pool == pool)
      members.push_back({device.id, device.jbof, device.blocks - 2 * layout::kLabelAreaBlocks});
  }
  return layout::Pool(std::move(members));
}

ClusterStatus within_pool(ClusterStatus usage, const std::vector<DeviceRecord>& devices, PoolId pool) {
  std::erase_if(usage.devices, [&](const DeviceStatus& one) {
    const auto record = std::ranges::find(devices, layout::DeviceId{one.id}, &DeviceRecord::id);
    return record == devices.end() || record->pool != pool;
  });
  return usage;
}

Space Space::of(std::span<const DeviceStatus> devices) {
  Space space;
  for (const DeviceStatus& device : devices) {
    if (device.draining) continue;
    space.all_bytes += device.all_bytes();
    space.spare_bytes += device.spare_bytes();
  }
  return space;
}

Error not_reserved(const layout::Extent& extent) {
  return {Code::invalid_layout, "Blocks " + std::to_string(extent.first_block) + " to " +
                                    std::to_string(extent.end_block() - 1) + " of device " +
                                    std::to_string(number(extent.device)) +
                                    " are not within the reservation, or are named twice."};
}

Error pool_is_full(uint64_t bytes) {
  return {Code::insufficient_storage,
          "The pool is full: it has no room for " + std::to_string(bytes) +
              " more bytes. Add a device, or delete objects, whose space is free a lease later. "
              "`crowfly admin status` shows where the space is: quarantined space is not reused, and free gaps of "
              "under 64 KiB take only objects "
              "that fit in one."};
}

}  // namespace crowfly::gateway
