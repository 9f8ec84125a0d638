#include <fmt/core.h>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"

namespace crowfly::cli {

void show_quarantine(const Client& client, Console& console) {
  uint64_t bytes = 0;
  std::vector<std::string> lines;
  std::vector<Record> entries;
  for (const Quarantined& entry : client.list_quarantine()) {
    bytes += entry.bytes;
    std::string writer = entry.writer == "gateway" ? "the gateway" : "a client";
    if (!entry.bucket.empty()) writer += fmt::format(" writing s3://{}/{}", entry.bucket, entry.key);
    lines.push_back(fmt::format("{}  device {}  {}  since {}  from {}", entry.reservation, entry.device,
                                size_text(entry.bytes), local_time(entry.since), writer));
    std::vector<Record> controllers;
    for (const HeldController& controller : entry.controllers) {
      lines.push_back(fmt::format("  controller {} of {} at {}", controller.id, controller.host_nqn, controller.path));
      lines.push_back(fmt::format("    {}: {}", controller.state, controller.reason));
      Record& record = controllers.emplace_back();
      record.text("path", controller.path).text("host_nqn", controller.host_nqn).count("id", controller.id);
      record.text("state", controller.state).text("reason", controller.reason);
    }
    Record& record = entries.emplace_back();
    record.text("reservation", entry.reservation).count("device", entry.device).count("bytes", entry.bytes);
    record.text("since", iso_time(entry.since)).text("writer", entry.writer);
    record.text_if_any("bucket", entry.bucket).text_if_any("key", entry.key).records("controllers", controllers);
  }
  lines.push_back(entries.empty() ? "Nothing is in quarantine." : size_text(bytes) + " in quarantine.");
  console.answer(lines, Record().count("bytes", bytes).records("entries", entries));
}

void release_quarantine(const Client& client, Console& console, const ReleaseOptions& options) {
  if (!options.request.writer_is_gone) {
    throw UsageError(
        "a writer that is still there would overwrite other objects; give --writer-is-gone once you know that it is "
        "gone");
  }
  ReleaseQuarantineRequest request = options.request;
  for (const std::string& reservation : options.reservations) {
    request.reservation = reservation;
    try {
      const uint64_t bytes = client.release_quarantine(request);
      console.report(fmt::format("released {} of {}", size_text(bytes), reservation),
                     Record().text("action", "release").text("reservation", reservation).count("bytes", bytes));
    } catch (const Error& error) {
      console.fail(error);
    }
  }
}

}  // namespace crowfly::cli
