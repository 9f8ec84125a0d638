#include "gateway/serve.h"

#include <spdlog/spdlog.h>

#include "gateway/api/routing/service.h"
#include "gateway/auth/root_key.h"
#include "gateway/background_tasks.h"
#include "gateway/monitoring/monitor.h"

namespace crowfly::gateway {
namespace {

std::unique_ptr<platform::LockedFile> lock_data_folder(const std::filesystem::path& folder) try {
  std::filesystem::create_directories(folder);
  return std::make_unique<platform::LockedFile>(folder);
} catch (const std::filesystem::filesystem_error& error) {
  throw std::runtime_error(fmt::format("cannot make the data folder {}: {}", folder.string(), error.code().message()));
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("another gateway may be using the data folder: {}", error.what()));
}

// The gateway's ports and files. They are taken before anything is stored, so that one which is in use changes nothing.
struct Frontend {
  explicit Frontend(const Settings& settings)
      : folder_lock(lock_data_folder(settings.data)),
        root_key(auth::load_root_key(settings.data, /*may_lack_id=*/settings.restore.has_value())),
        server(settings.server),
        audit(settings.audit_log.empty() ? settings.data / "audit.log" : settings.audit_log),
        monitor(settings.metrics_listen, metrics, server.certificate()) {}

  const std::unique_ptr<platform::LockedFile> folder_lock;
  const sigv4::AccessKey root_key;  // A restore may yet have to find its id.
  http::Server server;
  access::AuditLog audit;
  Metrics metrics;
  Monitor monitor;
};

// Gives each family of routes the parts that it uses.
struct Api {
  Api(const Settings& settings, Frontend& frontend, Startup& startup, Storage& storage)
      : directory(storage.catalog.access, storage.keyring, startup.keys.root, settings.always_encrypts),
        service({{storage.catalog, directory, storage.device_events},
                 frontend.audit,
                 frontend.metrics,
                 storage.health,
                 storage.term_lease,
                 storage.arenas.shortages(),
                 settings.domains},
                {api::S3Services{storage.catalog.objects, storage.catalog.access, storage.store, directory, in_flight,
                                 frontend.metrics, storage.registry.cluster(), settings.lease, settings.region,
                                 settings.blocks_public_access},
                 api::DirectServices{storage.catalog, storage.arenas, storage.registry, startup.host_names,
                                     storage.keyring, frontend.metrics, settings.lease},
                 api::AdminServices{storage.catalog, directory, frontend.audit, storage.keyring, startup.host_names,
                                    storage.arenas, storage.fencer, storage.enroller, storage.snapshotter,
                                    storage.health, std::bind_front(&Api::note_move, this, std::cref(settings))},
                 api::StsServices{directory, storage.keyring}}) {}

  void note_move(const Settings& settings, const std::string& database) {
    note_catalog_moved(settings, database);
    has_moved_catalog = true;
  }

  access::Directory directory;
  access::InFlightQuota in_flight;
  std::atomic<bool> has_moved_catalog = false;
  api::Service service;
};

// A catalog that has halted, or is damaged, takes no more writes.
void shut_down(const Settings& settings, Storage& storage, bool has_moved_catalog) {
  const std::string reason = storage.catalog.reason_to_stop();
  if (has_moved_catalog) return spdlog::info("stopped, because {}; start with --catalog", reason);
  if (reason == kDisplaced) note_displaced(settings);
  if (!reason.empty()) throw std::runtime_error("stopped, because " + reason);
  if (const std::string damage = storage.catalog.damage(); !damage.empty())
    return spdlog::error("stopped, and {}", damage);
  storage.close();
}

}  // namespace

void serve(const Settings& settings, const Supervisor& supervisor) {
  Frontend frontend(settings);
  Startup startup(settings, frontend.root_key, frontend.server.url());
  Storage storage(settings, startup, frontend.metrics, supervisor.ask_to_stop);
  Api api(settings, frontend, startup, storage);
  {
    BackgroundTasks tasks(settings, storage, startup.membership, supervisor.ask_to_stop);
    frontend.server.start(api.service);
    const Monitor::Watch watch(frontend.monitor, storage.health);
    const std::string metrics_url = frontend.monitor.url();
    supervisor.wait_for_stop(frontend.server.url() +
                             (metrics_url.empty() ? "" : ", metrics at " + metrics_url + "/metrics"));
    frontend.monitor.note_stopping();
    spdlog::info("stopping once the requests in progress have finished");
    tasks.wind_down();
    frontend.server.drain();
  }
  shut_down(settings, storage, api.has_moved_catalog);
}

}  // namespace crowfly::gateway
