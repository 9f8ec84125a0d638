#include "gateway/startup.h"

#include <spdlog/spdlog.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>

#include "gateway/auth/root_key.h"
#include "gateway/cluster/device_scan.h"
#include "gateway/recovery/restore.h"
#include "gateway/recovery/sealed_copy.h"
#include "platform/async/loop.h"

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

// Having restored it, if the settings ask for that.
std::unique_ptr<Catalog> open_catalog(const Settings& settings, const fs::path& scratch, const Targets& targets,
                                      const fabric::ConnectOptions& connect) {
  const fs::path file = settings.data / "catalog.db";
  if (settings.restore || settings.restores_in_place) {
    for (const std::string& failure : targets.failures) spdlog::warn("restoring without discovery: {}", failure);
    const RestoreOptions options{settings.restore.value_or(""),
                                 file,
                                 scratch,
                                 settings.master_key_file,
                                 targets.paths,
                                 connect,
                                 settings.catalog};
    settings.restore ? restore(options) : restore_in_place(options);
    if (!settings.catalog) fs::remove(note_of_move(settings));
  }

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
      catalog(open_catalog(settings, scratch, targets, engine_options.connect)),
      membership(*catalog, gateway_name(settings, url), engine::boot_time, settings.lease),
      labels(std::in_place, membership, std::chrono::minutes(10) + settings.lease),
      master_key(Membership::once_others_are_heard([&] {
        return MasterKey::of(catalog->cluster, settings.master_key_file, settings.old_master_key_file,
                             settings.replace_master_key);
      })),
      local_devices(settings, catalog->cluster) {
  const std::optional<uint64_t> shared_epoch =
      membership.agree({settings.lease, master_key.derive("root key " + root_key.id + ' ' + root_key.secret),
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

void note_catalog_moved(const Settings& settings, const std::string& database) try {
  auth::write_secret_file(note_of_move(settings), database + '\n');
} catch (const std::runtime_error& error) {
  spdlog::warn("the catalog has moved, but the data folder does not say so: {}", error.what());
}

}  // namespace crowfly::gateway
