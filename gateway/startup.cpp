#include "gateway/startup.h"

#include <spdlog/spdlog.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>

#include "gateway/auth/root_key.h"
#include "gateway/cluster/device_scan.h"
#include "gateway/recovery/journal_writer.h"
#include "gateway/recovery/restore.h"
#include "gateway/recovery/sealed_copy.h"
#include "platform/async/loop.h"
#include "platform/files.h"
#include "platform/process.h"

namespace crowfly::gateway {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostReaders = 8;

fs::path note_of_move(const Settings& settings) { return settings.data / "catalog.moved"; }

void require_unmoved(const Settings& settings) {
  std::string database;
  if (!std::getline(std::ifstream(note_of_move(settings)), database)) return;
  throw std::runtime_error(fmt::format(
      "the catalog has moved to {}; give its whole URL as --catalog. If no gateway has started on it, removing {} "
      "undoes the move",
      database, note_of_move(settings).string()));
}

fs::path note_of_displacement(const Settings& settings) { return settings.data / "catalog.displaced"; }

// Or a service that is restarted on failure would take the devices back, again and again.
void require_undisplaced(const Settings& settings) {
  if (settings.restore) fs::remove(note_of_displacement(settings));
  if (!fs::exists(note_of_displacement(settings))) return;
  throw std::runtime_error(fmt::format("{}. To use this one instead, stop that gateway and remove {}", kDisplaced,
                                       note_of_displacement(settings).string()));
}

// Having restored the catalog, if the settings ask for that, since the pool may have the keys.
MasterKeyOptions find_keys(const Settings& settings, const sigv4::AccessKey& root_key, const fs::path& scratch,
                           const Targets& targets, const fabric::ConnectOptions& connect) {
  MasterKeyOptions keys{settings.master_key_file, settings.old_master_key_file, settings.replace_master_key,
                        platform::is_within(settings.data, settings.master_key_file), root_key};
  keys.is_secret_from_variable = !platform::variable("CROWFLY_ROOT_SECRET_KEY").empty();
  require_undisplaced(settings);
  if (!settings.restore) return keys;
  for (const std::string& failure : targets.failures) spdlog::warn("restoring without discovery: {}", failure);
  const std::optional<std::string> root_id = restore({*settings.restore, settings.data / "catalog.db", scratch, keys,
                                                      targets.paths, connect, settings.catalog, settings.accepts_loss});
  if (!settings.catalog) fs::remove(note_of_move(settings));
  if (!keys.root.id.empty()) return keys;
  keys.root.id = root_id.value_or(auth::new_access_key().id);
  auth::store_root_key(settings.data, keys.root);
  return keys;
}

// Gives whether any device would outlast the data folder.
bool take_over(const Settings& settings, const MasterKeyOptions& keys, const Targets& targets, Catalog& catalog,
               Takeover& takeover) {
  const ClusterRecord cluster = Loop::wait_for([&] { return catalog.cluster.cluster(); });
  std::vector<fabric::Address> paths = targets.paths;
  for (const DeviceRecord& device : cluster.devices) {
    if (device.is_remembered && !device.paths.empty()) paths.push_back(fabric::Address::parse(device.paths.front()));
  }
  const bool has_outside_devices = has_device_outside(settings.data, paths);
  if (has_outside_devices && cluster.state.epoch == 0 && !settings.restore && keys.is_in_data_folder &&
      !keys.has_strong_secret()) {
    throw std::runtime_error(fmt::format(
        "the master key would be lost with the data folder, and the root secret is too short to protect a copy in the "
        "pool. "
        "Give CROWFLY_ROOT_SECRET_KEY {} characters or more, or give a --master-key-file outside the data folder",
        MasterKeyOptions::kLeastSecretLength));
  }
  takeover.start(catalog, has_outside_devices || catalog.is_outside_folder());
  return has_outside_devices;
}

std::unique_ptr<Catalog> open_catalog(const Settings& settings) {
  const fs::path file = settings.data / "catalog.db";
  const size_t readers = std::min(settings.server.threads, kMostReaders);
  if (!settings.catalog) {
    require_unmoved(settings);
    return std::make_unique<Catalog>(file, readers);
  }
  auto catalog = std::make_unique<Catalog>(*settings.catalog, readers);
  if (fs::exists(file) && Loop::wait_for([&] { return catalog->cluster.cluster(); }).state.epoch == 0) {
    throw std::runtime_error(
        fmt::format("the database has no catalog yet, and {} is one. To move it there, start without --catalog and run "
                    "crowfly admin move-catalog; for a new cluster, give another --data",
                    file.string()));
  }
  return catalog;
}

// What the other gateways know this one by. Containers may share a host name and a path, but then seldom a port too.
std::string gateway_name(const Settings& settings, const std::string& url) {
  utsname system{};
  uname(&system);
  return fmt::format("{}{} {}", system.nodename, url.substr(url.rfind(':')), fs::canonical(settings.data).string());
}

engine::Options options_for_engine(const Settings& settings, OwnControllers& own, engine::Suspects& suspects) {
  engine::Options options{.threads = std::max<size_t>(1, settings.server.threads / 2)};
  options.connect.host_nqn = settings.host_nqn;
  options.connect.depth = 64;
  options.connect.command_timeout = settings.device_timeout;
  options.hedge_after = settings.hedge_after;
  own.watch(options.connect);
  options.on_path_fallback = [](layout::DeviceId device, const std::string& reason) {
    spdlog::warn("device {} is reached by another path than its first: {}", number(device), reason);
  };
  options.on_advice = [](const std::string& advice) { spdlog::warn("{}", advice); };
  options.on_damage = [&suspects](const layout::BlobVersion& blob) { suspects.add(blob); };
  return options;
}

}  // namespace

Startup::Startup(const Settings& settings, const sigv4::AccessKey& root_key, const std::string& url)
    : engine_options(options_for_engine(settings, own_controllers, suspects)),
      scratch(prepare_scratch_folder(settings.data)),
      targets(Targets::find(targets_of(settings), engine_options.connect)),
      keys(find_keys(settings, root_key, scratch, targets, engine_options.connect)),
      takeover({targets.paths, engine_options.connect, scratch, keys, settings.accepts_loss, settings.is_sole_catalog,
                settings.abandoned_devices}),
      catalog(open_catalog(settings)),
      local_devices(settings, catalog->cluster),
      has_outside_devices(take_over(settings, keys, targets, *catalog, takeover)),
      membership(*catalog, gateway_name(settings, url), engine::boot_time, settings.lease),
      labels(std::in_place, membership, std::chrono::minutes(10) + settings.lease),
      master_key(Membership::once_others_are_heard(
          [&] { return MasterKey::of(catalog->cluster, keys, has_outside_devices); })) {
  const std::optional<uint64_t> shared_epoch =
      membership.agree({settings.lease, master_key.derive("root key " + keys.root.id + ' ' + keys.root.secret),
                        local_devices.has_files()});
  devices = scan_devices(catalog->cluster, catalog->maintenance,
                         {targets, engine_options.connect, settings.lease, settings.overwrite_devices,
                          settings.abandoned_devices, catalog->remedy_if_stale()});
  Loop::wait_for([&] { return catalog->cluster.set_redundancy(settings.redundancy); });
  const layout::Scheme scheme = Loop::wait_for([&] { return catalog->cluster.cluster(); }).scheme;
  spdlog::info(
      "cluster {}, epoch {}: {} device(s); redundancy {}, which survives the loss of {} drive(s) or {} JBOF(s)",
      devices.cluster.id.hex(), devices.cluster.epoch, devices.devices.size(), scheme.name(), scheme.parity,
      scheme.jbofs);

  labels.reset();
  membership.note_started();
  // A client would fetch the devices again whenever it met another.
  devices.cluster.epoch = shared_epoch.value_or(devices.cluster.epoch);
}

std::string Startup::key_trouble() const {
  if (!keys.is_in_data_folder || (has_outside_devices && keys.has_strong_secret())) return "";
  if (keys.has_strong_secret())
    return "the master key is only in the data folder; restart the gateway to seal a copy in the pool";
  return fmt::format(
      "the master key is only in the data folder; give the root secret {} characters or more, or move the key and name "
      "it with --master-key-file",
      MasterKeyOptions::kLeastSecretLength);
}

void note_displaced(const Settings& settings) { std::ofstream(note_of_displacement(settings)) << kDisplaced << '\n'; }

void note_catalog_moved(const Settings& settings, const std::string& database) try {
  auth::write_secret_file(note_of_move(settings), database + '\n');
} catch (const std::runtime_error& error) {
  spdlog::warn("the catalog has moved, but the data folder does not say so: {}", error.what());
}

}  // namespace crowfly::gateway
