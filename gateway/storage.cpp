#include "gateway/storage.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kBufferBytes = 96 << 20;

// How many buffers one transfer needs in flight to keep the devices busy.
size_t window_for(const protocol::DeviceList& list) { return std::clamp<size_t>(2 * list.devices.size(), 3, 32); }

engine::Engine& with_devices(engine::Engine& engine, const protocol::DeviceList& devices) {
  engine.set_devices(devices);
  return engine;
}

Fencer::Options fencer_options(Storage& storage, const Startup& startup, Metrics& metrics) {
  const fabric::ConnectOptions& connect = startup.engine_options.connect;
  const std::string embedded_host_nqn = startup.host_names.issue("", auth::DirectAccess::read);
  return {FencePath::all_of(storage.registry.for_clients(), connect.host_nqn, embedded_host_nqn),
          connect,
          engine::boot_time,
          std::bind_front(&Metrics::count_released, &metrics),
          std::bind_front(&Metrics::set_quarantined, &metrics),
          std::bind_front(&Arenas::has_open, &storage.arenas)};
}

DeviceEvents::Listeners device_listeners(Storage& storage, const std::string& host_nqn) {
  const auto on_device = [&storage, host_nqn](const protocol::Device& device) {
    storage.engine.set_devices(storage.registry.own());
    for (const std::string& path : device.paths)
      storage.fencer.add_path({storage.registry.cluster().id, device, path, /*is_embedded=*/false, host_nqn});
  };
  return {on_device, std::bind_front(&Arenas::learn_of, &storage.arenas)};
}

}  // namespace

Storage::Storage(const Settings& settings, Startup& startup, Metrics& metrics, std::function<void()> ask_to_stop)
    : catalog(*startup.catalog),
      checker(catalog, settings.data, engine::boot_time, settings.lease),
      registry(startup.devices, startup.local_devices.export_to_clients(startup.devices, startup.host_names),
               settings.trusted_jbofs),
      buffers(kBufferBytes),
      engine(startup.engine_options),
      arenas(catalog, with_devices(engine, startup.devices)),
      anchors(catalog, engine, arenas, registry, startup.takeover, startup.master_key),
      term_lease(catalog, engine, arenas, settings.is_sole_catalog),
      journal(catalog, arenas, anchors, startup.takeover, term_lease, startup.membership,
              {settings.data, settings.lease, settings.repair.share()}),
      journal_checker(catalog, journal, anchors, arenas, startup.membership, startup.engine_options.connect,
                      engine::boot_time, settings.lease),
      leases(catalog.space, engine::boot_time, settings.lease),
      sweeper(catalog.space, catalog.cluster, engine::boot_time, settings.lease,
              Loop::wait_for([&] { return catalog.cluster.cluster(); }).longest_lease),
      keyring(startup.master_key.open_keyring(catalog.cluster)),
      blob_repairer(catalog.maintenance, engine, arenas, leases, buffers, window_for(startup.devices)),
      store{catalog.objects, catalog.cluster, catalog.caches,
            engine,          arenas,          leases,
            buffers,         blob_repairer,   window_for(startup.devices),
            keyring},
      lifecycle(catalog.maintenance, engine::boot_time),
      repairer({catalog.cluster, catalog.maintenance, arenas, blob_repairer, startup.suspects, engine::boot_time,
                settings.lease, settings.repair, std::bind_front(&Membership::crew, &startup.membership),
                [this] { return epochs.run_once(/*is_urgent=*/true); }}),
      snapshotter(catalog, engine, arenas, buffers,
                  {startup.master_key, startup.scratch, anchors, engine::boot_time, settings.lease,
                   settings.snapshot_every, settings.repair.share(), startup.membership}),
      epochs(catalog.cluster, catalog.maintenance, startup.membership, registry, startup.engine_options.connect,
             [this, stop = std::move(ask_to_stop)](const std::string& evidence) {
               takeover = evidence;
               stop();
             }),
      fencer(catalog.space, startup.own_controllers, fencer_options(*this, startup, metrics)),
      device_events(catalog.access, catalog.cluster, registry, device_listeners(*this, settings.host_nqn)),
      enroller(catalog.cluster, startup.membership, device_events, startup.engine_options.connect),
      rollbacks(catalog, arenas, blob_repairer, leases),
      health{catalog,     engine,  arenas,     metrics,   registry,       repairer,
             snapshotter, journal, term_lease, rollbacks, settings.lease, startup.key_trouble()} {}

void Storage::close() {
  try {
    Loop::wait_for([&] { return catalog.caches.record_uses(); });
  } catch (const Error& error) {
    spdlog::warn("the caches will not know of their last reads: {}", error.what());
  }
  try {
    Loop::wait_for([&] { return arenas.close_all(); });
    Loop::wait_for([&] { return epochs.run_once(/*is_urgent=*/true); });
    journal.close();
  } catch (const Error& error) {
    if (!catalog.has_successors()) throw;
    spdlog::warn("stopping without tidying up, which the other gateways will do: {}", error.what());
  }
  if (takeover.empty()) return;
  throw std::runtime_error("stopped, because another gateway has started on a copy of the catalog: " + takeover +
                           ". Two gateways would overwrite each other's objects");
}

}  // namespace crowfly::gateway
