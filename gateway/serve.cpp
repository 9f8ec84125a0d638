#include "gateway/serve.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/access/audit_log.h"
#include "gateway/access/in_flight_quota.h"
#include "gateway/api/routing/service.h"
#include "gateway/catalog_choice.h"
#include "gateway/cluster/device_scan.h"
#include "gateway/cluster/enroller.h"
#include "gateway/cluster/epoch_keeper.h"
#include "gateway/cluster/periodic_task.h"
#include "gateway/local_devices.h"
#include "gateway/monitoring/monitor.h"
#include "gateway/recovery/catalog_checker.h"
#include "gateway/recovery/snapshotter.h"
#include "gateway/repair/repairer.h"
#include "gateway/repair/rollback_detector.h"
#include "gateway/space/deallocator.h"
#include "gateway/space/fencer.h"
#include "gateway/store/lifecycle_runner.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBufferBytes = 96 << 20;

std::unique_ptr<platform::LockedFile> lock_data_folder(const std::filesystem::path& folder) try {
  std::filesystem::create_directories(folder);
  return std::make_unique<platform::LockedFile>(folder);
} catch (const std::filesystem::filesystem_error& error) {
  throw std::runtime_error(fmt::format("cannot make the data folder {}: {}", folder.string(), error.code().message()));
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("another gateway may be using the data folder: {}", error.what()));
}

engine::Options engine_options(const Settings& settings, OwnControllers& own, engine::Suspects& suspects) {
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

Task<> follow(const Catalog& catalog, DeviceEvents& device_events, const Supervisor& supervisor) {
  if (!catalog.reason_to_stop().empty()) co_return supervisor.ask_to_stop();
  co_await device_events.catch_up();
}

Task<> ping_devices(Arenas& arenas, RollbackDetector& rollbacks) {
  arenas.ping_devices();
  co_return rollbacks.release_waiters();
}

// The epoch follows at once, so that a catalog which has gone back to before a snapshot cannot start and replace it.
Task<> take_snapshots(Snapshotter& snapshotter, EpochKeeper& epochs) {
  const uint64_t before = snapshotter.taken();
  co_await snapshotter.run_once();
  if (snapshotter.taken() != before) co_await epochs.run_once(/*is_urgent=*/true);
}

Task<> run_lifecycle_rules(LifecycleRunner& lifecycle, const Membership& membership) {
  if (membership.leads()) co_await lifecycle.run_once(wall_time());
}

}  // namespace

void serve(const Settings& settings, const Supervisor& supervisor) {
  const auto folder_lock = lock_data_folder(settings.data);
  const sigv4::AccessKey root_key = auth::load_root_key(settings.data);
  // Bound before anything is stored, so that a port in use changes nothing.
  http::Server server(settings.server);
  access::AuditLog audit(settings.audit_log.empty() ? settings.data / "audit.log" : settings.audit_log);
  Metrics metrics;
  Monitor monitor(settings.metrics_listen, metrics, server.certificate());

  OwnControllers own_controllers;
  engine::Suspects suspects;
  const engine::Options options = engine_options(settings, own_controllers, suspects);
  const std::filesystem::path scratch = prepare_scratch_folder(settings.data);
  const Targets targets = Targets::find(targets_of(settings), options.connect);
  const std::unique_ptr<Catalog> opened = open_catalog(settings, scratch, targets, options.connect);
  Catalog& catalog = *opened;
  Membership membership(catalog, gateway_name(settings, server.url()), engine::boot_time, settings.lease);
  // Gateways start one at a time.
  std::optional<Membership::LabelLock> labels(std::in_place, membership, 10min + settings.lease);
  const MasterKey master_key = Membership::once_others_are_heard([&] {
    return MasterKey::of(catalog, settings.master_key_file, settings.old_master_key_file, settings.replace_master_key);
  });
  auth::HostNames host_names;
  LocalDevices local(settings, catalog);
  const std::optional<uint64_t> shared_epoch = membership.agree(
      {settings.lease, master_key.derive("root key " + root_key.id + ' ' + root_key.secret), local.has_files()});
  protocol::DeviceList devices =
      scan_devices(catalog, {targets, options.connect, settings.lease, settings.overwrite_devices,
                             settings.abandoned_devices, catalog.remedy_if_stale()});
  Loop::wait_for([&] { return catalog.cluster.set_redundancy(settings.redundancy); });
  const layout::Scheme scheme = Loop::wait_for([&] { return catalog.cluster.cluster(); }).scheme;
  spdlog::info(
      "cluster {}, epoch {}: {} device(s); redundancy {}, which survives the loss of {} drive(s) or {} JBOF(s)",
      devices.cluster.id.hex(), devices.cluster.epoch, devices.devices.size(), scheme.name(), scheme.parity,
      scheme.jbofs);

  labels.reset();
  membership.note_started();
  // A client would fetch the devices again whenever it met another.
  devices.cluster.epoch = shared_epoch.value_or(devices.cluster.epoch);
  DeviceRegistry registry(devices, local.export_to_clients(devices, host_names), settings.trusted_jbofs);
  Buffers buffers(kBufferBytes);
  engine::Engine engine(options);
  engine.set_devices(devices);
  Arenas arenas(catalog, engine);
  ReadLeases leases(catalog, engine::boot_time, settings.lease);
  Sweeper sweeper(catalog, engine::boot_time, settings.lease,
                  Loop::wait_for([&] { return catalog.cluster.cluster(); }).longest_lease);
  Store store(catalog, engine, arenas, leases, buffers, devices.devices.size(), master_key.open_keyring(catalog));
  LifecycleRunner lifecycle(catalog, engine::boot_time);
  Repairer repairer(catalog, arenas, store.blob_repairer(), suspects, engine::boot_time, settings.lease,
                    settings.repair, [&] { return membership.leads(); });
  Snapshotter snapshotter(catalog, engine, arenas, buffers,
                          {master_key, scratch, registry, options.connect, engine::boot_time, settings.lease,
                           settings.snapshot_every, settings.repair.share(), membership});
  std::string takeover;
  EpochKeeper epochs(catalog, membership, registry, options.connect, [&](const std::string& evidence) {
    takeover = evidence;
    supervisor.ask_to_stop();
  });
  Fencer fencer(
      catalog, own_controllers,
      {FencePath::all_of(registry.for_clients(), settings.host_nqn, host_names.issue("", auth::DirectAccess::read)),
       options.connect, engine::boot_time, std::bind_front(&Metrics::count_released, &metrics),
       std::bind_front(&Metrics::set_quarantined, &metrics), std::bind_front(&Arenas::has_open, &arenas)});
  DeviceEvents device_events(catalog, registry, engine, arenas, fencer, options.connect.host_nqn);
  Enroller enroller(catalog, membership, device_events, options.connect);
  RollbackDetector rollbacks(catalog, arenas, store.blob_repairer(), leases);
  const ClusterHealth health{catalog,  engine,      arenas,    metrics,       registry,
                             repairer, snapshotter, rollbacks, settings.lease};
  access::Directory directory(catalog, store.keyring(), root_key);
  access::InFlightQuota in_flight;
  std::atomic<bool> has_moved = false;
  const auto note_move = [&](const std::string& database) {
    note_catalog_moved(settings, database);
    has_moved = true;
  };
  api::Service service({catalog,
                        store,
                        arenas,
                        engine,
                        metrics,
                        host_names,
                        directory,
                        audit,
                        in_flight,
                        settings.region,
                        settings.lease,
                        registry,
                        settings.domains,
                        fencer,
                        health,
                        snapshotter,
                        enroller,
                        device_events,
                        settings.always_encrypts,
                        settings.blocks_public_access,
                        note_move});
  {
    const auto pause = std::min<std::chrono::milliseconds>(settings.lease / 10, 1s);
    const CatalogChecker checker(catalog, settings.data, engine::boot_time, settings.lease);
    std::optional<PeriodicTask> sweeping(std::in_place, "sweeping", pause, [&] { return sweeper.sweep(); });
    const PeriodicTask following("following the catalog", pause, [&] {
      membership.note_lost_devices(arenas.lost_devices().size());
      return follow(catalog, device_events, supervisor);
    });
    const PeriodicTask holding("holding", pause, [&] { return leases.hold_kept(); });
    const PeriodicTask maintaining("tending arenas", pause, [&] { return arenas.run_once(); });
    // By itself, since every other task may be waiting for a device or the catalog.
    const PeriodicTask pinging("pinging devices", pause, [&] { return ping_devices(arenas, rollbacks); });
    const PeriodicTask watching("looking for lost writes", pause, [&] { return rollbacks.run_once(); });
    const PeriodicTask sampling("looking for stalled writes", kStallSampleInterval,
                                [&] { return arenas.sample_stalls(); });
    arenas.shortages().start({engine::boot_time, settings.lease, std::bind_front(&Sweeper::reclaimed_by, &sweeper),
                              std::bind_front(&Snapshotter::take_one, &snapshotter),
                              std::bind_front(&Arenas::lost_devices, &arenas)});
    const PeriodicTask waiting("waiting for space", std::min(pause, 100ms),
                               [&] { return arenas.shortages().run_once(); });
    std::optional<PeriodicTask> deallocating;
    if (settings.deallocates)
      deallocating.emplace("deallocating", pause, [&] { return deallocate_reclaimed(catalog, arenas); });
    const PeriodicTask fencing("fencing", pause, [&] { return fencer.run_once(); });
    const PeriodicTask repairing("repairing", pause, [&] { return repairer.run_once(); });
    const PeriodicTask snapshotting("taking snapshots", pause, [&] { return take_snapshots(snapshotter, epochs); });
    const PeriodicTask expiring("running lifecycle rules", pause,
                                [&] { return run_lifecycle_rules(lifecycle, membership); });
    const PeriodicTask labelling("raising the epoch", std::min<std::chrono::milliseconds>(settings.lease, 30s),
                                 [&] { return epochs.run_once(); });
    server.start(service);
    const Monitor::Watch watch(monitor, health);
    supervisor.wait_for_stop(server.url() +
                             (monitor.url().empty() ? "" : ", metrics at " + monitor.url() + "/metrics"));
    monitor.note_stopping();
    spdlog::info("stopping once the requests in progress have finished");
    fencer.stop();
    repairer.stop();
    snapshotter.stop();
    arenas.shortages().stop();
    sweeping.reset();  // Writers cannot renew from now on, and the next start gives each a whole lease.
    server.drain();
  }
  if (has_moved) return spdlog::info("stopped, because {}; start with --catalog", catalog.reason_to_stop());
  if (const std::string reason = catalog.reason_to_stop(); !reason.empty())
    throw std::runtime_error("stopped, because " + reason);
  if (const std::string damage = catalog.damage(); !damage.empty()) return spdlog::error("stopped, and {}", damage);
  try {
    Loop::wait_for([&] { return arenas.close_all(); });
    Loop::wait_for([&] { return epochs.run_once(/*is_urgent=*/true); });
  } catch (const Error& error) {
    if (!catalog.has_successors()) throw;
    spdlog::warn("stopping without tidying up, which the other gateways will do: {}", error.what());
  }
  if (!takeover.empty()) throw std::runtime_error("stopped, because " + catalog.cause_of_takeover(takeover));
}

}  // namespace crowfly::gateway
