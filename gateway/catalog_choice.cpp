#include "gateway/catalog_choice.h"

#include <spdlog/spdlog.h>
#include <sys/utsname.h>

#include <fstream>

#include "gateway/auth/root_key.h"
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

}  // namespace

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

void note_catalog_moved(const Settings& settings, const std::string& database) try {
  auth::write_secret_file(note_of_move(settings), database + '\n');
} catch (const std::runtime_error& error) {
  spdlog::warn("the catalog has moved, but the data folder does not say so: {}", error.what());
}

std::string gateway_name(const Settings& settings, const std::string& url) {
  utsname system{};
  uname(&system);
  return fmt::format("{}{} {}", system.nodename, url.substr(url.rfind(':')), fs::canonical(settings.data).string());
}

}  // namespace crowfly::gateway
