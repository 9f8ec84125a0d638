// The commands that look after redundancy and repair.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

std::string counted(uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::string redundancy_text(const RedundancyStatus& status) {
  std::string text = status.scheme + (status.setting == status.scheme ? "" : " (" + status.setting + ")");
  if (status.survives_drives == 0) {
    text += ": survives no loss";
  } else {
    text += ": survives " + (status.survives_jbofs > 0 ? counted(status.survives_jbofs, "JBOF") + " or " : "") +
            counted(status.survives_drives, "drive");
    if (status.survives_jbofs == 0) text += ", but no JBOF";
    if (status.survives_jbofs > 0 && !status.writes_with_a_jbof_down) text += ", but writes need every JBOF";
  }
  return text + "; " + size_text(status.usable_bytes) + " usable";
}

std::vector<std::string> repair_lines(const RepairStatus& repair) {
  std::vector<std::string> lines{
      fmt::format("repair      {}; {} waiting, {} rewritten", repair.activity.empty() ? "idle" : repair.activity,
                  counted(repair.waiting_blobs, "blob"), size_text(repair.rewritten_bytes)),
      fmt::format("scrub       {} {}; {} verified, {} found",
                  repair.scrubbing ? "under way since" : "the next is timed from", local_time(repair.scrub_began),
                  size_text(repair.verified_bytes), counted(repair.damaged_shards, "damaged shard"))};
  if (repair.buckets_being_raised > 0) {
    lines.push_back(fmt::format("raising     {} may hold objects with less redundancy than is now set",
                                counted(repair.buckets_being_raised, "bucket")));
  }
  if (!repair.trouble.empty()) lines.push_back("held up     " + repair.trouble);
  if (repair.unreadable_blobs > 0) {
    lines.push_back(fmt::format("LOST        {} cannot be read; crowfly admin lost names the objects",
                                counted(repair.unreadable_blobs, "blob")));
  }
  return lines;
}

void redundancy(const Client& client, Console& console, const std::string& url, const std::string& setting) {
  const std::string bucket = Location::parse_bucket(url).bucket;
  if (setting.empty()) {
    client.list_objects({.bucket = bucket, .max_keys = 1});  // So that a bucket which is not there is an error.
  } else {
    client.set_redundancy(bucket, setting == "default" ? "" : setting);
  }
  const std::vector<RedundancyStatus> schemes = client.status().schemes;
  const auto own = std::ranges::find(schemes, bucket, &RedundancyStatus::bucket);
  const bool is_own = own != schemes.end();
  const RedundancyStatus& status = is_own ? *own : schemes.at(0);
  Record record;
  record.text("bucket", bucket)
      .flag("is_default", !is_own)
      .text("setting", status.setting)
      .text("scheme", status.scheme);
  record.count("survives_drives", status.survives_drives).count("survives_jbofs", status.survives_jbofs);
  record.flag("writes_with_a_jbof_down", status.writes_with_a_jbof_down).count("usable_bytes", status.usable_bytes);
  console.answer({fmt::format("s3://{} has {}{}", bucket, is_own ? "" : "the cluster's ", redundancy_text(status))},
                 record);
}

void change_device(const Client& client, Console& console, uint32_t device, DeviceAction action) {
  constexpr std::array kOutcomes{"is draining; crowfly admin status shows what is left on it", "takes objects again",
                                 "is forgotten, and later starts pass over it", "is being filled to its share"};
  const std::string redundancy = action == DeviceAction::drain ? client.status().redundancy : "";
  client.change_device(device, action);
  if (!redundancy.empty()) {
    const RedundancyStatus now = client.status().schemes.at(0);
    if (now.scheme != redundancy) console.warn("new objects now get " + redundancy_text(now));
  }
  console.report(fmt::format("device {} {}", device, kOutcomes.at(static_cast<size_t>(action))),
                 Record().count("device", device));
}

void add_device(const Client& client, Console& console, const AddDeviceRequest& request) {
  const uint32_t device = client.add_device(request);
  console.report(fmt::format("added device {}; the gateway remembers it", device), Record().count("device", device));
}

void begin_scrub(const Client& client, Console& console) {
  client.begin_scrub();
  console.report("a scrub is under way; crowfly admin status shows its progress", Record().flag("scrubbing", true));
}

void show_lost(const Client& client, Console& console) {
  const LostObjects lost = client.lost_objects();
  for (const auto& [bucket, key, version_id, upload_id] : lost.objects) {
    Record record;
    record.text("bucket", bucket)
        .text("key", key)
        .text_if_any("version_id", version_id)
        .text_if_any("upload_id", upload_id);
    console.answer({fmt::format("s3://{}/{}{}{}", bucket, key, version_id.empty() ? "" : "  version " + version_id,
                                upload_id.empty() ? "" : "  a part of upload " + upload_id)},
                   record);
  }
  if (lost.truncated) console.warn("there are more: these are the first 10,000");
}

}  // namespace crowfly::cli
