#include "gateway/recovery/restore.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <map>
#include <thread>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/sqlite/log_file.h"
#include "gateway/cluster/labelled_target.h"
#include "gateway/recovery/anchor.h"
#include "gateway/recovery/seal.h"
#include "platform/async/loop.h"
#include "platform/dates.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

namespace fs = std::filesystem;

constexpr size_t kStepBytes = 8 << 20;
constexpr std::string_view kSqliteMagic = "SQLite f";

// What one path shows.
struct Finding {
  std::string url;
  std::optional<layout::Label> label;
  std::array<std::string, 2> anchors;
};

Finding look_at(const fabric::Address& address, const RestoreOptions& options) {
  LabelledTarget target(address, options.connect);
  Finding finding{target.url(), target.label()};
  if (finding.label && options.backup.empty()) finding.anchors = target.read_anchors(*finding.label);
  return finding;
}

// The labelled ones, all of one cluster.
std::vector<Finding> look_at_targets(const RestoreOptions& options) {
  std::vector<std::future<Finding>> visits;
  visits.reserve(options.targets.size());
  for (const fabric::Address& address : options.targets) {
    visits.push_back(std::async(std::launch::async, [&] { return look_at(address, options); }));
  }
  std::vector<Finding> findings;
  for (auto& visit : visits) {
    try {
      if (Finding finding = visit.get(); finding.label) findings.push_back(std::move(finding));
    } catch (const fabric::Error& error) {
      spdlog::warn("restoring without a target: {}", error.what());
    }
  }
  if (findings.empty()) throw std::runtime_error("no target that answers has a Crowfly label. Check --target");
  for (const Finding& finding : findings) {
    if (finding.label->cluster == findings[0].label->cluster) continue;
    throw std::runtime_error(fmt::format("{} and {} belong to different clusters", findings[0].url, finding.url));
  }
  return findings;
}

MasterKey master_key(const RestoreOptions& options) {
  if (const auto key = MasterKey::read(options.master_key_file)) return *key;
  throw std::runtime_error(
      fmt::format("it needs the master key, and there is no {}. Name your copy with --master-key-file",
                  options.master_key_file.string()));
}

StoredSnapshot newest_snapshot(const MasterKey& key, const std::vector<Finding>& findings) {
  std::optional<StoredSnapshot> newest;
  std::string absence =
      "the devices have no snapshot. Give --restore a backup. With none, put the old catalog back and copy out what "
      "can be read; a start with no catalog and --overwrite-devices then makes an empty cluster";
  for (const Finding& finding : findings) {
    for (const std::string& area : finding.anchors) {
      try {
        const auto anchor = decode_anchor(key, area);
        if (!anchor || anchor->cluster != finding.label->cluster) continue;
        const auto age = [](const StoredSnapshot& one) { return std::pair(one.number, one.blob.generation); };
        if (!newest || age(anchor->snapshot) > age(*newest)) newest = anchor->snapshot;
      } catch (const BrokenSeal& error) {
        absence = fmt::format("the snapshot's anchor on {} {}", finding.url, error.what());
      }
    }
  }
  if (!newest) throw std::runtime_error(absence);
  return *newest;
}

// `next` gives the sealed bytes, and then nothing.
void unseal_to(const fs::path& file, const MasterKey& key, const std::string& what,
               const std::function<std::string_view()>& next) try {
  std::ofstream out(file, std::ios::binary);
  Unsealer unsealer(key, out);
  for (std::string_view bytes = next(); !bytes.empty() && out; bytes = next()) unsealer.write(bytes);
  if (out) unsealer.finish();
  out.close();
  if (!out) throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
} catch (const BrokenSeal& error) {
  throw std::runtime_error(what + ' ' + error.what());
}

StoredSnapshot fetch_snapshot(const RestoreOptions& options, const std::vector<Finding>& findings,
                              const fs::path& file) try {
  const MasterKey key = master_key(options);
  StoredSnapshot snapshot = newest_snapshot(key, findings);
  std::map<layout::DeviceId, protocol::Device> devices;
  for (const Finding& finding : findings) {
    const protocol::Device device{finding.label->device, "", finding.label->blocks};
    devices.try_emplace(device.id, device).first->second.paths.push_back(finding.url);
  }
  protocol::DeviceList list{protocol::ClusterState{findings[0].label->cluster}};
  for (const auto& [id, device] : devices) list.devices.push_back(device);
  engine::Engine engine({.connect = options.connect});
  engine.set_devices(list);

  const uint64_t size = snapshot.segments.back().end();
  const auto whole = std::make_shared<layout::Layout>(layout::Layout{size});
  whole->pieces.push_back({0, size, snapshot.blob, 0, snapshot.segments});
  std::vector<std::byte> buffer;
  uint64_t offset = 0;
  unseal_to(file, key, "the snapshot", [&] {
    offset += buffer.size();
    buffer.resize(std::min<uint64_t>(kStepBytes, size - offset));
    if (buffer.empty()) return std::string_view();
    Loop::wait_for([&] {
      Future<> read;
      engine.read(whole, offset, buffer, read.when_done());
      return read;
    });
    return platform::chars_of(buffer);
  });
  return snapshot;
} catch (const engine::Error& error) {
  throw std::runtime_error(std::string("the snapshot cannot be read: ") + error.what());
}

void fetch_backup(const RestoreOptions& options, const fs::path& file) {
  const std::string name = options.backup.string();
  std::ifstream in(options.backup, std::ios::binary);
  if (!in) throw std::system_error(errno, std::generic_category(), "cannot read " + name);
  std::string buffer(kStepBytes, '\0');
  const auto next = [&] { return std::string_view(buffer.data(), in.read(buffer.data(), kStepBytes).gcount()); };
  std::string_view first = next();
  if (first.starts_with(kSqliteMagic)) return Catalog::copy_file(options.backup, file);
  if (!first.starts_with(kSealMagic)) throw std::runtime_error(name + " is neither a backup nor a catalog");
  unseal_to(file, master_key(options), name, [&] { return first.empty() ? next() : std::exchange(first, {}); });
}

// A start that was refused leaves one like this, empty or just restored.
bool is_unused(const fs::path& file) try {
  Catalog catalog(file, 1);
  return Loop::wait_for([&] { return catalog.cluster.cluster(); }).is_unstarted;
} catch (const std::runtime_error&) {
  return false;
}

void require_no_catalog(const RestoreOptions& options) {
  if (fs::exists(options.catalog) && !is_unused(options.catalog)) {
    throw std::runtime_error(
        fmt::format("{} exists. Leave out --restore to start with it, or else move it away, with its -wal",
                    options.catalog.string()));
  }
  if (fs::exists(log_of(options.catalog))) {
    throw std::runtime_error(
        fmt::format("{} holds the last writes of the old catalog. Move it to where that is, under its name and -wal",
                    log_of(options.catalog).string()));
  }
}

Restoration restoration_from(const RestoreOptions& options, const std::vector<Finding>& findings) {
  Restoration restoration;
  for (const Finding& finding : findings) {
    restoration.epoch = std::max(restoration.epoch, finding.label->epoch);
    restoration.devices.insert(finding.label->device);
  }
  // A file's writers all ended with the gateway that had its lock.
  restoration.awaits_writers = std::ranges::any_of(
      options.targets, [](const fabric::Address& address) { return address.transport != fabric::Transport::block; });
  return restoration;
}

void begin(Catalog& catalog, const std::vector<Finding>& findings, const Restoration& restoration) {
  const layout::ClusterId cluster = Loop::wait_for([&] { return catalog.cluster.cluster(); }).state.id;
  if (cluster != findings[0].label->cluster) {
    throw std::runtime_error(fmt::format("it is of the cluster {}, and {} is not", cluster.hex(), findings[0].url));
  }
  Loop::wait_for([&] { return catalog.maintenance.begin_restore(restoration); });
}

}  // namespace

void restore(const RestoreOptions& options) try {
  if (!options.database) require_no_catalog(options);
  const std::vector<Finding> findings = look_at_targets(options);
  Restoration restoration = restoration_from(options, findings);

  const fs::path draft = options.scratch / "restored.db";
  try {
    if (options.backup.empty()) {
      restoration.source = fetch_snapshot(options, findings, draft);
    } else {
      fetch_backup(options, draft);
    }
    Catalog catalog(draft, 1);
    begin(catalog, findings, restoration);
  } catch (const CatalogDamaged& found) {
    throw std::runtime_error("the copy is damaged: " + found.cause + ". Give --restore another: pool, or a backup");
  }
  // Closing it moved its log into it and synced that, unless the disk is full.
  if (fs::exists(log_of(draft))) throw std::runtime_error("cannot finish writing " + draft.string());
  if (options.database) {
    Catalog::copy_file(draft, *options.database);
    fs::remove(draft);
  } else {
    fs::rename(draft, options.catalog);
  }
  spdlog::warn("restored the catalog from {}; what was written after that is gone",
               restoration.source
                   ? "the snapshot of " +
                         platform::iso_seconds(std::chrono::floor<std::chrono::seconds>(restoration.source->taken_at))
                   : options.backup.string());
} catch (const std::runtime_error& error) {
  throw std::runtime_error(std::string("cannot restore: ") + error.what());
}

void restore_in_place(const RestoreOptions& options) try {
  const std::vector<Finding> findings = look_at_targets(options);
  Catalog catalog(options.database.value(), 1);
  // If the database has only just come back, gateways that live have yet to show it.
  if (!Loop::wait_for([&] { return catalog.cluster.usage(); }).gateways.empty())
    std::this_thread::sleep_for(kLeastSilence);
  begin(catalog, findings, restoration_from(options, findings));
  spdlog::warn("restored the catalog as the database has it; what that has lost is gone");
} catch (const std::runtime_error& error) {
  throw std::runtime_error(std::string("cannot restore: ") + error.what());
}

}  // namespace crowfly::gateway
