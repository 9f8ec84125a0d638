#include "gateway/recovery/restore.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <ranges>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/sqlite/log_file.h"
#include "gateway/recovery/journal_tail.h"
#include "gateway/recovery/seal.h"
#include "gateway/recovery/sealed_keys.h"
#include "platform/async/loop.h"
#include "platform/dates.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

namespace fs = std::filesystem;

constexpr size_t kStepBytes = 8 << 20;
constexpr std::string_view kSqliteMagic = "SQLite f";

constexpr const char* kNoSnapshot =
    "the devices have no snapshot. Give --restore a backup. With none, put the old catalog back and copy out what "
    "can be read; a start with no catalog and --overwrite-devices then makes an empty cluster";

// What the devices say of themselves.
struct Findings {
  layout::ClusterId cluster;
  std::optional<Anchor> anchor;
  std::string trouble = kNoSnapshot;  // Why there is none.
  protocol::DeviceList devices;
  std::set<layout::DeviceId> among_targets;
  std::vector<MasterKey> keys;
  std::optional<UnsealedKeys> unsealed;
};

std::optional<Anchor> newest_of_first_format(PoolReader& pool, Findings& findings) {
  std::optional<Anchor> newest;
  std::mutex mutex;
  pool.for_each([&](PoolReader::Device& device) {
    for (const uint64_t first_block : anchor_slots(device.label.blocks, 0)) {
      std::string area((layout::kLabelAreaBlocks - 1) * layout::kBlockBytes, '\0');
      device.target.read(first_block, std::as_writable_bytes(std::span(area)));
      const std::lock_guard lock(mutex);
      try {
        auto anchor = open_first_anchor_format(findings.keys, area);
        if (!anchor || anchor->cluster != findings.cluster) continue;
        const auto age = [](const Anchor& one) {
          return std::pair(one.snapshots[0].number, one.snapshots[0].blob.generation);
        };
        if (!newest || age(*anchor) > age(*newest)) newest = std::move(anchor);
      } catch (const BrokenSeal& error) {
        findings.trouble = fmt::format("the anchor on {} {}", device.target.url(), error.what());
      }
    }
  });
  return newest;
}

std::runtime_error no_master_key(const RestoreOptions& options, bool is_sealed) {
  const char* other_way = ", or set CROWFLY_ROOT_SECRET_KEY to the root secret that the cluster last had";
  if (!options.keys.is_in_data_folder) other_way = ", or leave that flag out to restore with the root secret";
  const bool has_tried = is_sealed && options.keys.is_in_data_folder && options.keys.is_secret_from_variable;
  return std::runtime_error(fmt::format(
      "it needs the master key. There is no {}{}. Name your copy with --master-key-file{}", options.keys.file.string(),
      has_tried ? ", and this root secret does not open the pool's copy" : "", is_sealed ? other_way : ""));
}

Findings look_at_targets(const RestoreOptions& options) {
  PoolReader pool(std::nullopt, options.connect);
  pool.reach(options.targets);
  for (const std::string& failure : pool.failures()) spdlog::warn("restoring without a target: {}", failure);
  if (pool.devices().empty()) throw std::runtime_error("no target that answers has a Crowfly label. Check --target");
  Findings findings{pool.devices().begin()->second.label.cluster};
  findings.among_targets = pool.ids();
  findings.keys = keys_at_hand(options.keys, {});
  bool is_sealed = false;
  try {
    findings.anchor = pool.open_newest_anchor([&](const SealedAnchor& sealed) {
      is_sealed = !sealed.sealed_keys.empty();
      // A key that is kept elsewhere is never sealed, so a mistyped name must not move it there.
      if (options.keys.is_in_data_folder) findings.unsealed = unseal_keys(options.keys.root.secret, sealed.sealed_keys);
      if (findings.unsealed) std::ranges::copy(findings.unsealed->keys, back_inserter(findings.keys));
      return findings.keys;
    });
    if (!findings.anchor && options.backup.empty()) findings.anchor = newest_of_first_format(pool, findings);
  } catch (const BrokenSeal& error) {
    findings.trouble = std::string("the devices' anchor ") + error.what();
  }
  if (findings.keys.empty() && options.backup.empty()) throw no_master_key(options, is_sealed);
  findings.devices.cluster.id = findings.cluster;
  for (const auto& [id, device] : pool.devices())
    findings.devices.devices.push_back({id, "", device.label.blocks, {device.target.url()}});
  return findings;
}

// `next` gives the sealed bytes, and then nothing.
void unseal_to(const fs::path& file, const std::vector<MasterKey>& keys, const std::string& what,
               const std::function<std::string_view()>& next) try {
  std::ofstream out(file, std::ios::binary);
  std::string_view bytes = next();
  Unsealer unsealer(key_of(bytes, keys), out);
  for (; !bytes.empty() && out; bytes = next()) unsealer.write(bytes);
  if (out) unsealer.finish();
  out.close();
  if (!out) throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
} catch (const BrokenSeal& error) {
  throw std::runtime_error(what + ' ' + error.what());
}

void fetch_snapshot(const RestoreOptions& options, const Findings& findings, const StoredSnapshot& snapshot,
                    const fs::path& file) try {
  engine::Engine engine({.connect = options.connect});
  engine.set_devices(findings.devices);

  const uint64_t size = snapshot.segments.back().end();
  const auto whole = std::make_shared<layout::Layout>(layout::Layout{size});
  whole->pieces.push_back({0, size, snapshot.blob, 0, snapshot.segments});
  std::vector<std::byte> buffer;
  uint64_t offset = 0;
  unseal_to(file, snapshot.key.empty() ? findings.keys : std::vector{MasterKey(snapshot.key)}, "the snapshot", [&] {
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
} catch (const engine::Error& error) {
  throw std::runtime_error(std::string("the snapshot cannot be read: ") + error.what() +
                           ". Bring back any devices that are down, or give --restore a backup");
}

void fetch_backup(const RestoreOptions& options, const Findings& findings, const fs::path& file) {
  const std::string name = options.backup.string();
  std::ifstream in(options.backup, std::ios::binary);
  if (!in) throw std::system_error(errno, std::generic_category(), "cannot read " + name);
  std::string buffer(kStepBytes, '\0');
  const auto next = [&] { return std::string_view(buffer.data(), in.read(buffer.data(), kStepBytes).gcount()); };
  std::string_view first = next();
  if (first.starts_with(kSqliteMagic)) return Catalog::copy_file(options.backup, file);
  if (!first.starts_with(kSealMagic)) throw std::runtime_error(name + " is neither a backup nor a catalog");
  if (findings.keys.empty()) throw no_master_key(options, /*is_sealed=*/false);
  unseal_to(file, findings.keys, name, [&] { return first.empty() ? next() : std::exchange(first, {}); });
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

// The journal alone will do until the first snapshot has settled, so without one the file stays empty.
std::optional<StoredSnapshot> fetch_newest_snapshot(const RestoreOptions& options, const Findings& findings,
                                                    const fs::path& file) {
  if (!findings.anchor) throw std::runtime_error(findings.trouble);
  std::exception_ptr first_error;
  for (const StoredSnapshot& snapshot : std::views::reverse(findings.anchor->snapshots)) {
    try {
      fetch_snapshot(options, findings, snapshot, file);
      return snapshot;
    } catch (const std::runtime_error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
  return std::nullopt;
}

// It takes at most `records`, and sets that to how many there were.
Handover read_journal(const RestoreOptions& options, const Findings& findings,
                      const std::optional<StoredSnapshot>& source, const Position& position, size_t& records) {
  const bool is_empty = options.backup.empty() && !source;
  if (!is_empty && position.anchor.cluster != findings.cluster) {
    throw std::runtime_error(fmt::format("it is of the cluster {}, and {} is not", position.anchor.cluster.hex(),
                                         findings.devices.devices[0].paths[0]));
  }
  // Afresh, since a snapshot may take longer to fetch than an idle connection lasts.
  PoolReader pool(findings.cluster, options.connect);
  pool.reach(options.targets);
  const auto tail = std::make_shared<JournalTail>(position, options.scratch);
  Handover handover{
      .next = [tail] { return tail->next(); }, .newest = findings.anchor.value_or(Anchor()), .is_restored = true};
  std::string loss = findings.anchor || findings.trouble == kNoSnapshot ? "it has no journal" : findings.trouble;
  if (handover.newest.term != 0) {
    pool.reach(handover.newest);
    // It may have a later anchor than the one that led here.
    for (const layout::DeviceId id : pool.ids()) {
      if (std::ranges::count(findings.devices.devices, id, &protocol::Device::id) > 0) continue;
      throw std::runtime_error(fmt::format("device {} came back meanwhile, so start the restore again", number(id)));
    }
    tail->read(pool, handover.newest);
    loss = why_too_few(pool, handover.newest, handover.newest.least);
    if (tail->size() > records) loss = "the journal's last records would damage the catalog";
    tail->keep_first(records);
    records = tail->size();
    if (loss.empty() && tail->is_whole()) {
      tail->keep_first(std::max<size_t>(records, 1) - 1);  // A gateway that still runs may yet replace the last.
      return handover;
    }
    if (is_empty && tail->size() == 0) {
      throw std::runtime_error(
          "the devices have no snapshot, and the start of the journal cannot be read. Bring back any that are down, or "
          "give --restore a backup");
    }
    if (loss.empty()) loss = "the journal is damaged, or does not reach back to this copy of the catalog";
    if (options.backup.empty() && !options.accepts_loss) {
      throw std::runtime_error(loss + ". Bring back any devices that are down, or pass --accept-loss to go on without");
    }
  }
  if (!options.backup.empty() && pool.highest_term() != 0 && !options.accepts_loss) {
    throw std::runtime_error(fmt::format(
        "the backup cannot be brought up to date, since {}. Give --restore pool, which loses nothing. If that fails, "
        "pass --accept-loss to give up the changes since the backup for good",
        loss));
  }
  if (pool.devices().empty()) throw std::runtime_error("the targets have stopped answering");
  spdlog::warn("changes that came after this copy of the catalog may be lost, since {}", loss);
  if (const auto newest = pool.newest_anchor()) handover.newest.version = newest->version;
  if (const uint64_t term = std::max(pool.highest_term(), position.last.term)) handover.term = new_term(term);
  handover.loss = restoration_from(pool, options.targets);
  handover.loss->source = source;
  return handover;
}

// The device scan would refuse too, but only after the takeover had stopped a gateway that still runs.
void require_targets(Catalog& catalog, const Findings& findings) {
  for (const DeviceRecord& device : Loop::wait_for([&] { return catalog.cluster.cluster(); }).devices) {
    if (device.is_remembered || findings.among_targets.contains(device.id)) continue;
    if (std::ranges::count(findings.devices.devices, device.id, &protocol::Device::id) == 0) continue;
    throw std::runtime_error(fmt::format("device {} answers at {}, but no --target names it. Give all that it had",
                                         number(device.id), device.last_path));
  }
}

void require_sound(Catalog& catalog) {
  protocol::CheckRequest request;
  while (request.cursor.stage != protocol::CheckCursor::Stage::done && catalog.damage().empty())
    request.cursor = Loop::wait_for([&] { return catalog.maintenance.check(request); }).cursor;
  if (!catalog.damage().empty()) throw CatalogDamaged(CatalogDamaged::Place::file, "it breaks its own rules");
}

// A catalog that was damaged may have made records before that was noticed. If a loss is accepted, they are left out.
void roll_forward(const RestoreOptions& options, const Findings& findings, const std::optional<StoredSnapshot>& source,
                  const fs::path& draft) {
  const auto replay = [&](size_t& records) {
    Catalog catalog(draft, 1);
    catalog.journal.set_reader(
        [&](const Position& position) { return read_journal(options, findings, source, position, records); });
    Loop::wait_for([&] { return catalog.journal.take_over(); });
    require_targets(catalog, findings);
    if (options.accepts_loss) require_sound(catalog);
  };
  size_t too_many = SIZE_MAX;
  if (!options.accepts_loss) return replay(too_many);

  const fs::path original = options.scratch / "original.db";
  if (fs::exists(draft)) fs::copy_file(draft, original);
  const auto start_again = [&] {
    for (const char* ending : {"", "-wal", "-shm"}) fs::remove(draft.string() + ending);
    if (fs::exists(original)) fs::copy_file(original, draft);
  };
  const auto is_sound_with = [&](size_t& records) {
    try {
      replay(records);
      return true;
    } catch (const CatalogDamaged&) {
      return false;
    }
  };
  if (!is_sound_with(too_many)) {
    size_t sound = 0;
    while (sound + 1 < too_many && too_many != SIZE_MAX) {
      size_t middle = std::midpoint(sound, too_many);
      start_again();
      (is_sound_with(middle) ? sound : too_many) = middle;
    }
    start_again();
    replay(sound);
  }
  fs::remove(original);
}

void keep_keys(const RestoreOptions& options, const UnsealedKeys& unsealed) {
  const fs::path& file = options.keys.file;
  for (const MasterKey& key : unsealed.keys) {
    const std::optional<MasterKey> there = MasterKey::read(file);
    if (!there || there->id() != key.id()) key.write(there ? archive_of(file, key.id()) : file);
  }
}

}  // namespace

std::optional<std::string> restore(const RestoreOptions& options) try {
  if (!options.database) require_no_catalog(options);
  const Findings findings = look_at_targets(options);

  const fs::path draft = options.scratch / "restored.db";
  std::optional<StoredSnapshot> source;
  try {
    if (options.backup.empty()) {
      source = fetch_newest_snapshot(options, findings, draft);
    } else {
      fetch_backup(options, findings, draft);
    }
    roll_forward(options, findings, source, draft);
  } catch (const CatalogDamaged& found) {
    throw std::runtime_error(
        "the copy is damaged: " + found.cause +
        ". Give --restore another: pool, or a backup. If the journal did the damage, pass --accept-loss");
  }
  // Closing it moved its log into it and synced that, unless the disk is full.
  if (fs::exists(log_of(draft))) throw std::runtime_error("cannot finish writing " + draft.string());
  if (findings.unsealed) keep_keys(options, *findings.unsealed);
  if (options.database) {
    Catalog::copy_file(draft, *options.database);
    fs::remove(draft);
  } else {
    unmark_unsynced(options.catalog);
    fs::rename(draft, options.catalog);
  }
  const auto taken_at = source ? platform::iso_seconds(std::chrono::floor<std::chrono::seconds>(source->taken_at)) : "";
  spdlog::warn("restored the catalog from {}", !options.backup.empty() ? options.backup.string()
                                               : source                ? "the snapshot of " + taken_at
                                                                       : "the journal");
  return findings.unsealed ? std::optional(findings.unsealed->root_access_key) : std::nullopt;
} catch (const std::runtime_error& error) {
  throw std::runtime_error(std::string("cannot restore: ") + error.what());
}

}  // namespace crowfly::gateway
