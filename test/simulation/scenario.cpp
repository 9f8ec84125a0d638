#include "test/simulation/scenario.h"

#include <algorithm>
#include <fstream>
#include <thread>

#include "layout/label.h"
#include "protocol/codec.h"
#include "test/simulation/os/network.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

constexpr int kKeys = 12;
constexpr const char* kFirstKey = "key-00";
constexpr int kWorkersPerClient = 2;
constexpr Time kTimeUnderFaults = 45s;
constexpr Time kTimeToNotice = 8s;

void count_stats(const Stats& stats) {
  count("hold", stats.holds);
  count("renewal", stats.renewals);
  count("layout reused", stats.layouts_reused);
  count("byte recovered", stats.recovered_bytes);
  count("request retried", stats.retries);
  count("fallback", stats.fallbacks.size());
}

}  // namespace

void Scenario::run(const std::vector<std::string>& fault_names) {
  await("the first start", [&] { return cluster_.is_serving(); });
  admin_.create_bucket({kBucket});
  admin_.create_bucket({kCacheBucket});
  set_cache(fmt::format(R"({{"bucket": "{}", "size_bytes": {}}})", kCacheBucket, kCacheBytes));
  for (int n = 0; n < kKeys; ++n) {
    for (const char* kind : {"key", "cached"}) ledger_.histories[fmt::format("{}-{:02}", kind, n)];
  }
  Faults faults(cluster_, fault_names);
  ledger_.payloads.evades_checksums = !faults.includes("old image");
  work_under(faults);
  check_histories();
  // Rot is the one fault that nothing can know of before it is read.
  check_redundancy_returns(/*must_scrub=*/faults.includes("bit rot"));
  if (faults.includes("dead namespace") || faults.includes("hung disk")) check_silent_failure_is_noticed();
  if (faults.includes("lost folder")) check_upload_outlives_restore();
  check_cache_keeps_what_is_read();
  check_space_returns();
  one_in(3) ? check_damaged_catalog_is_restored() : check_displaced_gateway_is_silent();
  check_histories();
}

void Scenario::run_client(Path path) {
  if (!is_working_) return;
  busy_clients_.insert(&this_process());
  Config config = cluster_.client_config(path);
  config.consistency = path != Path::gateway && one_in(4) ? Consistency::cached : Consistency::strong;
  config.connect_timeout = 2s;
  config.stall_timeout = std::chrono::seconds(2 + random_below(10));
  config.device_timeout = std::chrono::seconds(1 + random_below(5));
  config.keep_alive_timeout = std::chrono::seconds(5 + random_below(25));
  config.max_attempts = 1 + random_below(4);
  config.restart_wait = one_in(2) ? 0s : 5s;
  config.min_direct_write_bytes = 64 << 10;
  config.engine_threads = 1 + random_below(2);
  {
    const Client client(config);
    std::vector<std::jthread> threads(kWorkersPerClient);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        Worker worker(client, config, cluster_.settings.lease, ledger_);
        for (; is_working_; sleep_for(random_time(0s, 300ms))) worker.do_something();
      });
    }
    threads.clear();
    count_stats(client.stats());
  }
  busy_clients_.erase(&this_process());
}

void Scenario::work_under(Faults& faults) {
  int clients = 0;
  for (const Path path : {Path::direct, Path::direct, Path::automatic, Path::gateway}) {
    cluster_.add_machine(fmt::format("client-{}", ++clients), [this, path](Machine&) { run_client(path); }).start();
  }
  const Time most_between = random_time(1s, 6s);
  for (const Time end = now() + kTimeUnderFaults; now() < end; faults.strike()) {
    sleep_for(random_time(0s, most_between));
  }
  is_working_ = false;
  await("the end of the faults", [&] { return faults.are_over(); });
  await("the clients' last calls", [&] { return std::ranges::all_of(busy_clients_, &Process::is_dead); });
  await("every device to answer",
        [&] { return std::ranges::all_of(admin_.status().devices, &DeviceStatus::reachable); });
  trace("the faults are over");
  check_catalog();
  read_everything();
}

void Scenario::read_everything() {
  for (const Path path : {Path::direct, Path::gateway}) {
    const Config config = cluster_.client_config(path);
    Worker worker(Client(config), config, cluster_.settings.lease, ledger_);
    try {
      for (const auto& entry : ledger_.histories) {
        // A cached object has no redundancy, so it may fail a read before it becomes a miss.
        if (is_cached(entry.first))
          await("a cached object or a miss", [&] { return worker.get(entry.first), true; });
        else
          worker.get(entry.first);
      }
    } catch (const Error& error) {
      fail("lost object", error.what());
    }
  }
}

void Scenario::check_catalog() {
  admin_.check_catalog([](const std::string& problem) { fail("broken catalog", problem); });
  const auto cache = set_cache(fmt::format(R"({{"bucket": "{}"}})", kCacheBucket));
  if (cache.usage.bytes > kCacheBytes)
    fail("wrong eviction", fmt::format("the cache holds {} bytes", cache.usage.bytes));
  if (cache.evictions > 0) count("object evicted");
}

protocol::BucketUsage Scenario::set_cache(const std::string& change) const {
  return protocol::decode<protocol::BucketUsage>(admin_.administer("set-cache", change, /*is_a_change=*/false));
}

// Through twice the cache's size in writes.
void Scenario::check_cache_keeps_what_is_read() {
  const Client client(cluster_.client_config(one_in(2) ? Path::direct : Path::gateway));
  constexpr int kObjectsPerCache = 4;
  Bytes bytes(kCacheBytes / kObjectsPerCache);
  const auto put = [&](const std::string& key) {
    await("a write", [&] { return client.put_object({.bucket = kCacheBucket, .key = key}, bytes), true; });
  };
  put("hot");
  for (int n = 0; n < 2 * kObjectsPerCache; ++n) {
    put(fmt::format("cold-{}", n));
    try {
      client.get_object({.bucket = kCacheBucket, .key = "hot"}, bytes);
    } catch (const Error& error) {
      fail("wrong eviction", std::string("an object that was being read is gone: ") + error.what());
    }
  }
  check_catalog();
  for (const ListedObject& left : client.list_objects({.bucket = kCacheBucket}).objects) {
    if (!ledger_.histories.contains(left.key)) client.delete_object({kCacheBucket, left.key});
  }
}

bool Scenario::is_healthy() const { return admin_.status().health == "ok"; }

// The first `health ok` is taken at its word.
void Scenario::check_redundancy_returns(bool must_scrub) {
  if (must_scrub) {
    admin_.begin_scrub();
    await("the scrub", [&] { return !admin_.status().repair.scrubbing; });
  }
  await("health ok", [&] { return is_healthy(); });
  std::vector<Machine*> spared = cluster_.targets;
  for (unsigned n = 0; n < cluster_.parity; ++n) {
    std::swap(one_of(spared), spared.back());
    trace("reading without " + spared.back()->name);
    spared.back()->kill(kNever, true);
    spared.pop_back();
  }
  read_everything();
  for (Machine* target : cluster_.targets) target->start();
  await("health ok, once they are back", [&] { return is_healthy(); });
  try {
    const Config config = cluster_.client_config(Path::gateway);
    Worker(Client(config), config, cluster_.settings.lease, ledger_).put(kFirstKey);
  } catch (const Error& error) {
    fail("false health", std::string("a write was refused: ") + error.what());
  }
}

// With no traffic, and not even a status to make the gateway look.
void Scenario::check_silent_failure_is_noticed() {
  Machine& target = *one_of(cluster_.targets);
  const uint32_t number = device_number_of(Cluster::device_file(target));
  const auto device = [&] {
    const std::vector<DeviceStatus> devices = admin_.status().devices;
    return *std::ranges::find(devices, number, &DeviceStatus::id);
  };
  sleep_for(4 * cluster_.settings.lease +
            cluster_.settings.snapshot_every.value_or(0s));  // Until reclaim has nothing left to write.
  const bool hangs = one_in(3);
  // As if its target had the labels in a cache.
  const bool spares_labels = one_in(2);
  if (spares_labels) target.process()->bytes_still_readable = layout::kLabelAreaBlocks * layout::kBlockBytes;
  trace(fmt::format("the drive of {} {}", target.name, hangs ? "hangs" : "fails"));
  (hangs ? target.process()->disk_hangs_until : target.process()->disk_fails_until) = now() + 1h;
  sleep_for(kTimeToNotice);
  // With its labels, it may have been taken for a drive that has lost writes, which is not rebuilt.
  if ((device().reachable && !spares_labels) || is_healthy())
    fail("false health", "nobody noticed that " + target.name + " has no drive");
  const auto has_ended = [&] {
    return device().live_bytes == 0 || admin_.status().repair.trouble.find("needs a replacement") != std::string::npos;
  };
  if (cluster_.parity > 0 && !device().reachable) await("a rebuild that nobody asked for", has_ended);
  count("silent failure noticed");
  target.kill(1s, false);
  await("health ok, once it is back", [&] { return is_healthy(); });
}

// Its grant is the last change before the loss, and its writes land only after the restore.
void Scenario::check_upload_outlives_restore() {
  const Client client(cluster_.client_config(Path::direct));
  const std::vector<std::byte> bytes(1000);  // So few travel with their command, and need no sender afterwards.
  const auto put = [&] {
    Writer stream = client.open_writer({.bucket = kBucket, .key = "unfinished"});
    stream.write(bytes);
    return stream.commit(), true;
  };
  for (size_t turn = 0; turn < cluster_.targets.size(); ++turn) await("a write", put);  // So that it has connected.
  for (const Machine* target : cluster_.targets) hold_traffic(0, target->number, 2s);
  std::jthread writer([&] {
    try {
      put();
      count("upload outlived a restore");
    } catch (const Error& error) {
      trace(error.what());  // Its lease may have run out.
    }
  });
  sleep_for(50ms);
  cluster_.replace_data_folder(1ms);
  writer.join();
  sleep_for(2s);
  await("a deletion", [&] { return admin_.delete_object({kBucket, "unfinished"}), true; });
}

void Scenario::check_space_returns() {
  const Config config = cluster_.client_config(Path::automatic);
  {
    Worker worker(Client(config), config, cluster_.settings.lease, ledger_);
    await("a write", [&] { return worker.put(kFirstKey), true; });
    for (const auto& [key, history] : ledger_.histories) worker.remove(key);
  }
  for (const MultipartUpload& upload : ledger_.uploads) {
    try {
      admin_.abort_multipart_upload(upload);
    } catch (const Error& error) {
      if (error.code() != "NoSuchUpload") throw;
    }
  }
  await("dead space to come back", [&] { return cluster_.watch.count_used_blocks() == 0; });
  check_catalog();
  stop_gateway();
  cluster_.watch.open(cluster_.settings.data / "catalog.db");
  if (cluster_.watch.count_reserved_blocks() > 0) fail("leak", "blocks are still reserved after a clean stop");
}

void Scenario::check_damaged_catalog_is_restored() {
  start_gateway();
  const Config config = cluster_.client_config(Path::gateway);
  Worker worker(Client(config), config, cluster_.settings.lease, ledger_);
  admin_.take_snapshot();
  for (const auto& entry : ledger_.histories) await("a write", [&] { return worker.put(entry.first), true; });
  stop_gateway();

  const std::filesystem::path file = cluster_.settings.data / "catalog.db";
  cluster_.watch.open(file);
  const uint64_t page = cluster_.watch.choose_catalog_page();
  cluster_.watch.close();
  trace(fmt::format("FAULT: the catalog's page at byte {} is zeroed", page));
  count("fault: damaged catalog");
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(static_cast<std::streamoff>(page))
      << std::string(4096, '\0');
  cluster_.is_catalog_damaged = true;
  cluster_.last_refusal.clear();
  cluster_.gateway.start();
  sleep_for(kTimeToNotice);
  std::string said = cluster_.last_refusal;
  try {
    if (cluster_.is_serving()) said = is_healthy() ? "health ok" : admin_.status().catalog_damage;
  } catch (const Error& error) {
    said = error.what();  // Even finding out who asks may need the page.
  }
  if (said.find("--restore pool") == std::string::npos) {
    fail("false health", "nothing gives the remedy for a damaged catalog: " + said);
  }
  count(cluster_.is_serving() ? "damaged catalog served" : "damaged catalog refused");

  cluster_.gateway.kill(kNever, false);
  for (const char* ending : {"", "-wal", "-shm"}) std::filesystem::remove(file.string() + ending);
  cluster_.is_catalog_damaged = false;
  cluster_.settings.restore = "";
  cluster_.watch.forget();
  start_gateway();
  check_catalog();
  read_everything();
}

// Either it is paused in the middle of a write, which its successor must have if it is then acknowledged; or it is cut
// off from the devices, and asked to read what its successor has changed.
void Scenario::check_displaced_gateway_is_silent() {
  start_gateway();
  const std::string key = kFirstKey;
  Config config = cluster_.client_config(Path::gateway);
  config.max_attempts = 1;
  config.restart_wait = 0s;
  Worker worker(Client(config), config, cluster_.settings.lease, ledger_);
  await("a write", [&] { return worker.put(key), true; });
  const auto until_refused = [](const std::function<void()>& calls) {
    try {
      calls();
    } catch (const Error& error) {
      trace(error.what());
    }
  };
  const bool is_cut_off = one_in(3);
  std::jthread writing;
  if (is_cut_off) {
    await("a deletion", [&] { return worker.remove(key), true; });  // So that it needs no device to answer.
    for (const Machine* target : cluster_.targets) hold_traffic(cluster_.gateway.number, target->number, 1min);
  } else {
    writing = std::jthread(until_refused, [&] {
      for (const Time end = now() + 1min; now() < end;) worker.remove(key), worker.put(key);
      fail("stuck", "the first gateway was never displaced");
    });
    run_for_steps(*cluster_.gateway.process(), random_below(30), 1s);
    pause(*cluster_.gateway.process(), random_time(0s, 2s));
  }
  const Machine& successor = cluster_.start_successor();
  const Config later = cluster_.client_config(Path::gateway, &successor);
  await("the successor", [&] { return cluster_.is_successor_serving; });
  Worker its_user(Client(later), later, cluster_.settings.lease, ledger_);
  if (is_cut_off) {
    await("a write", [&] { return its_user.put(key), true; });
    sleep_for(1ms);  // Calls that touch count as concurrent.
    until_refused([&] { worker.get(key); });
  } else {
    writing.join();
    sleep_for(1ms);
  }
  await("a read", [&] { return its_user.get(key), true; });
  count("gateway displaced");
}

void Scenario::start_gateway() {
  cluster_.gateway.start();
  await("the gateway to start", [&] { return cluster_.is_serving(); });
}

void Scenario::stop_gateway() {
  cluster_.stop_gateway(/*stays_down=*/true);
  await("the gateway to stop", [&] { return cluster_.gateway.process() == nullptr; });
}

void Scenario::check_histories() {
  for (const auto& [key, history] : ledger_.histories) {
    const auto anomaly = find_anomaly(std::vector(history.begin(), history.end()));
    if (anomaly) fail("not linearizable", key + ": nothing explains the " + anomaly->text());
  }
}

void Scenario::await(const std::string& what, const std::function<bool()>& condition) {
  for (const Time deadline = now() + 10min; now() < deadline; sleep_for(500ms)) {
    try {
      if (condition()) return;
    } catch (const Error& error) {
      trace(error.what());
    }
  }
  if (cluster_.is_serving()) trace(admin_.status().json);
  fail("stuck", "ten minutes were not enough for " + what);
}

}  // namespace crowfly::simulation
