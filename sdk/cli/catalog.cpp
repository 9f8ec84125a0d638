// The commands that look after the catalog's snapshots and backups.

#include <fmt/core.h>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/interrupt.h"

namespace crowfly::cli {
namespace {

std::string snapshot_text(const SnapshotStatus& snapshot, bool has_journal) {
  const std::string next = snapshot.every.count() == 0
                               ? (has_journal ? "one is taken when the journal is full" : "they are off")
                               : fmt::format("one every {:g} s while the catalog changes",
                                             std::chrono::duration<double>(snapshot.every).count());
  if (snapshot.bytes == 0) return "none yet; " + next;
  const auto age = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() - snapshot.taken);
  return fmt::format("{} s old, {}{}{}; {}", std::max<int64_t>(0, age.count()), size_text(snapshot.bytes),
                     snapshot.current ? ", up to date" : "",
                     snapshot.whole || has_journal ? "" : ", without the objects deleted since", next);
}

std::string journal_text(const ClusterStatus& status) {
  if (!status.journal.on) return "none, since every device is in the data folder";
  uint64_t bytes = 0;
  for (const DeviceStatus& device : status.devices) bytes += device.journal_bytes;
  return size_text(bytes) + " on the devices" + (status.journal.trouble.empty() ? "" : "; " + status.journal.trouble);
}

}  // namespace

std::vector<std::string> catalog_lines(const ClusterStatus& status) {
  std::vector<std::string> lines{"snapshot    " + snapshot_text(status.snapshot, status.journal.on)};
  if (!status.snapshot.trouble.empty()) lines.push_back("failing     " + status.snapshot.trouble);
  lines.push_back("journal     " + journal_text(status));
  if (!status.journal.key_trouble.empty()) lines.push_back("UNSAFE      " + status.journal.key_trouble);
  if (status.catalog_failed_sync) {
    lines.emplace_back("READ ONLY   the catalog's disk failed a sync; mend it, and restart the gateway");
  }
  if (status.awaits_writers) {
    lines.emplace_back("RESTORED    nothing can be stored until crowfly admin resume");
  } else if (status.awaits_leases) {
    lines.emplace_back("RESTORED    nothing can be stored for one lease");
  }
  if (!status.database.empty()) lines.push_back("catalog     " + status.database);
  for (const GatewayStatus& gateway : status.gateways) {
    const auto silence = std::chrono::floor<std::chrono::seconds>(gateway.silent_for).count();
    lines.push_back(fmt::format("member      {}, release {}{}{}{}", gateway.name, gateway.release,
                                gateway.leads ? ", leads" : "", gateway.answered ? ", answered" : "",
                                silence > 2 ? fmt::format(", silent for {} s", silence) : ""));
  }
  return lines;
}

void take_snapshot(const Client& client, Console& console) {
  client.take_snapshot();
  console.report("took a snapshot of the catalog", Record().text("action", "snapshot"));
}

void back_up(const Client& client, Console& console, const std::string& file) {
  const Interrupt interrupt;
  const uint64_t bytes = client.back_up_catalog(file, interrupt.token());
  console.report(
      fmt::format("backed up the catalog to {}, {}; a restore needs the master key too", file, size_text(bytes)),
      Record().text("action", "backup").text("destination", file).count("bytes", bytes));
}

void move_catalog(const Client& client, Console& console, const std::string& url) {
  const MovedCatalog moved = client.move_catalog(url);
  console.report(fmt::format("moved {} objects' records to {}, read back all {} rows, and checked them. The gateway is "
                             "stopping; start it again with --catalog",
                             moved.objects, moved.database, moved.rows),
                 Record()
                     .text("action", "move-catalog")
                     .text("database", moved.database)
                     .count("rows", moved.rows)
                     .count("objects", moved.objects));
}

void resume(const Client& client, Console& console, bool writers_are_gone) {
  if (!writers_are_gone) {
    throw UsageError(
        "a writer from before the restore would overwrite new objects. End the old gateway and every direct writer, or "
        "restart the targets; then give --writers-are-gone");
  }
  client.resume_writes();
  console.report("objects can be stored, once a lease has passed since the gateway started",
                 Record().text("action", "resume"));
}

}  // namespace crowfly::cli
