#include "test/simulation/scenario.h"

#include <algorithm>
#include <thread>

#include "test/simulation/faults.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

constexpr int kKeys = 12;
constexpr int kWorkersPerClient = 2;
constexpr Time kTimeUnderFaults = 45s;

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
  for (int n = 0; n < kKeys; ++n) ledger_.histories[fmt::format("key-{:02}", n)];
  work_under_faults(fault_names);
  check_histories();
  check_redundancy_returns();
  check_space_returns();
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

void Scenario::work_under_faults(const std::vector<std::string>& fault_names) {
  int clients = 0;
  for (const Path path : {Path::direct, Path::direct, Path::automatic, Path::gateway}) {
    cluster_.add_machine(fmt::format("client-{}", ++clients), [this, path](Machine&) { run_client(path); }).start();
  }
  Faults faults(cluster_, fault_names);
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
      for (const auto& [key, history] : ledger_.histories) worker.get(key);
    } catch (const Error& error) {
      fail("lost object", error.what());
    }
  }
}

void Scenario::check_catalog() {
  admin_.check_catalog([](const std::string& problem) { fail("broken catalog", problem); });
}

void Scenario::check_redundancy_returns() {
  admin_.begin_scrub();
  await("repair", [&] {
    const RepairStatus repair = admin_.status().repair;
    return !repair.scrubbing && repair.activity.empty() && repair.waiting_blobs == 0 && repair.unreadable_blobs == 0;
  });
  std::vector<Machine*> spared = cluster_.targets;
  for (unsigned n = 0; n < cluster_.parity; ++n) {
    std::swap(one_of(spared), spared.back());
    trace("reading without " + spared.back()->name);
    spared.back()->kill(kNever, true);
    spared.pop_back();
  }
  read_everything();
  for (Machine* target : cluster_.targets) target->start();
}

void Scenario::check_space_returns() {
  const Config config = cluster_.client_config(Path::automatic);
  {
    Worker worker(Client(config), config, cluster_.settings.lease, ledger_);
    await("a write", [&] { return worker.put(ledger_.histories.begin()->first), true; });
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
  cluster_.stop_gateway(/*stays_down=*/true);
  await("the gateway to stop", [&] { return cluster_.gateway.process() == nullptr; });
  cluster_.watch.open(cluster_.settings.data / "catalog.db");
  if (cluster_.watch.count_reserved_blocks() > 0) fail("leak", "blocks are still reserved after a clean stop");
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
