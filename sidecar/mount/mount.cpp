#include "sidecar/mount/mount.h"

#include <fmt/core.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <list>

#include "platform/files.h"
#include "platform/thread.h"
#include "sidecar/mount/kernel/workers.h"

namespace crowfly::sidecar::mount {
namespace {

// Runs a step again and again, on a thread of its own.
class Periodic {
 public:
  Periodic(const char* name, std::chrono::milliseconds pause, std::function<void()> step)
      : thread_(platform::start_thread(name, [this, pause, step = std::move(step)] {
          for (; !stop_.stop_requested(); client::Clock().sleep(pause, stop_.get_token())) step();
        })) {}
  ~Periodic() {
    stop_.request_stop();
    thread_.join();
  }

 private:
  std::stop_source stop_;
  std::thread thread_;
};

Counters make_counters(prometheus::Registry& registry) {
  auto& bytes = prometheus::BuildCounter()
                    .Name("crowfly_sidecar_mount_bytes_total")
                    .Help("Bytes that the mounts gave to the kernel (read), or took from it (write).")
                    .Register(registry);
  auto& errors = prometheus::BuildCounter()
                     .Name("crowfly_sidecar_mount_errors_total")
                     .Help("Calls on the mounts that failed with EIO.")
                     .Register(registry);
  return {bytes.Add({{"direction", "read"}}), bytes.Add({{"direction", "write"}}), errors.Add({})};
}

prometheus::Gauge& make_gauge(prometheus::Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
}

// With the folders' real paths.
Options checked(Options options, const Client& s3) {
  for (auto point = options.points.begin(); point != options.points.end(); ++point) {
    point->folder = prepare_folder(point->folder);
    for (auto other = options.points.begin(); other != point; ++other) {
      if (platform::is_within(other->folder, point->folder) || platform::is_within(point->folder, other->folder)) {
        throw std::runtime_error(fmt::format("cannot mount on both {} and {}: give folders that are apart",
                                             other->folder.string(), point->folder.string()));
      }
    }
    if (!options.read_only && platform::is_within(point->folder, options.spool_folder)) {
      throw std::runtime_error(fmt::format("the spool folder {} is inside a mount; give another with --spool-dir",
                                           options.spool_folder.string()));
    }
    try {
      s3.list_objects({.bucket = point->bucket, .prefix = point->prefix, .delimiter = "/", .max_keys = 1});
    } catch (const Error& error) {
      throw std::runtime_error(fmt::format(
          "cannot mount {}, which must exist and which the key must be able to list: {}", point->url(), error.what()));
    }
  }
  if (!options.read_only) open_spool_file(options.spool_folder);
  return options;
}

}  // namespace

class Mounts::Running {
 public:
  Running(const Options& options, const std::shared_ptr<client::Context>& context, prometheus::Registry& registry)
      : budgets_(options.spool_folder, options.spool_bytes, options.take_from_cache),
        watchdog_(options.timeout),
        inodes_(make_gauge(registry, "crowfly_sidecar_mount_inodes", "Files and folders that the kernel knows of.")),
        spooled_(make_gauge(registry, "crowfly_sidecar_mount_spool_bytes", "Bytes of the spool that are in use.")) {
    const Counters counters = make_counters(registry);
    for (const MountPoint& point : options.points) {
      FileSystem& files = files_.emplace_back(point, context, options.points.size(), budgets_, watchdog_, counters);
      workers_.serve(sessions_.emplace_back(point, options, files));
      sessions_.back().widen_read_ahead();
    }
    // Each may wait, for the gateway or for a folder's lock in the kernel, and must not hold up the others.
    upkeep_.emplace_back("crowfly-watch", 100ms, [this] { watch(); });
    upkeep_.emplace_back("crowfly-idle", 500ms, [this] { drop_idle(); });
    upkeep_.emplace_back("crowfly-logs", 500ms, [this] { commit_logs(); });
    upkeep_.emplace_back("crowfly-trim", 50ms, [this] { trim(); });
  }

  ~Running() {
    // An empty file is committed just after its close has returned.
    const Instant until = now() + 2s;
    while (!workers_.is_idle() && now() < until) std::this_thread::sleep_for(5ms);
    is_stopping_ = true;
    watchdog_.stop_all();
    for (FileSystem& files : files_) files.locks.end_waits(/*all=*/true);
  }

 private:
  void watch() {
    watchdog_.check();
    size_t inodes = 0;
    for (FileSystem& files : files_) {
      files.locks.end_waits(/*all=*/false);
      inodes += files.inodes.count();
    }
    inodes_.Set(static_cast<double>(inodes));
    spooled_.Set(static_cast<double>(budgets_.spool.used()));
  }

  void drop_idle() {
    for (FileSystem& files : files_) {
      Call call(watchdog_, Call::Kind::change);
      files.handles.drop_idle(call);
      files.scans.drop_idle();
      files.listings.drop_old();
    }
  }

  void commit_logs() {
    for (const FileSystem& files : files_) {
      for (const auto& file : files.inodes.written_files()) {
        Call call(watchdog_, Call::Kind::change);
        try {
          if (!is_stopping_) file->commit_log(call);
        } catch (const std::exception& error) {
          if (*error.what() != '\0') log_warning("a log will be committed later: " + call.explain(error));
        }
      }
    }
  }

  // The kernel keeps names until it is short of memory, and each has a node here until then.
  void trim() {
    std::call_once(trimmer_began_, give_up_descriptors);
    auto session = sessions_.begin();
    for (FileSystem& files : files_) {
      for (const Inodes::Folder& folder : files.inodes.trim()) {
        if (!is_stopping_) session->drop_folder(folder);
      }
      ++session;
    }
  }

  // They stop in reverse. The workers outlast the upkeep, which may be waiting for a request to be answered.
  Budgets budgets_;
  Watchdog watchdog_;
  prometheus::Gauge& inodes_;
  prometheus::Gauge& spooled_;
  std::atomic<bool> is_stopping_ = false;
  std::once_flag trimmer_began_;
  std::list<FileSystem> files_;
  std::list<Session> sessions_;
  Workers workers_;
  std::list<Periodic> upkeep_;
};

Mounts::Mounts(const Options& options, const std::shared_ptr<client::Context>& context, prometheus::Registry& registry)
    : running_(std::make_unique<Running>(checked(options, Client(context)), context, registry)) {}

Mounts::~Mounts() = default;

}  // namespace crowfly::sidecar::mount
