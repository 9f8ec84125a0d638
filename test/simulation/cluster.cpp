#include "test/simulation/cluster.h"

#include <cstdlib>
#include <fstream>

#include "gateway/serve.h"
#include "target/target.h"
#include "test/simulation/os/disks.h"
#include "test/simulation/os/network.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

namespace fs = std::filesystem;

constexpr uint16_t kGatewayPort = 9000;
constexpr uint16_t kTargetPort = 4420;
constexpr uint64_t kDeviceBytes = 96 << 20;
constexpr const char* kNqn = "nqn.2026-12.example:simulated";
constexpr const char* kKey = "simulated-and-long-enough-to-seal-under";

struct Shape {
  const char* redundancy;
  unsigned parity;
  unsigned targets;
};

constexpr Shape kShapes[] = {{"none", 0, 1},   {"none", 0, 2},   {"copies:2", 1, 3},
                             {"ec:2+1", 1, 4}, {"ec:2+2", 2, 5}, {"ec:4+2", 2, 6}};

void run_target(Machine& machine) {
  const target::Target target({.host = address_of(machine.number),
                               .port = kTargetPort,
                               .subsystems = {{kNqn, Cluster::device_file(machine)}},
                               .report = trace});
  wait(&target);
}

}  // namespace

Machine::Machine(std::string given_name, uint8_t given_number, const fs::path& disks,
                 std::function<void(Machine&)> program)
    : name(std::move(given_name)), number(given_number), folder(disks / name), program_(std::move(program)) {
  fs::create_directory(folder);
}

void Machine::start() {
  if (restart_) cancel(*std::exchange(restart_, std::nullopt));
  if (process_ != nullptr) return;
  set_power(number, true);
  process_ = &start_process(name, number, [this] { program_(*this); });
}

void Machine::kill(Time down_for, bool loses_power) {
  if (process_ != nullptr) {
    Process& ended = *std::exchange(process_, nullptr);
    stop_threads(ended);
    close_descriptors(ended, !loses_power);
    on_end();
    if (ended.has_failed_sync) remount(folder);
  }
  if (loses_power) {
    set_power(number, false);
    count("unsynced page lost", lose_unsynced_writes(folder));
  }
  if (restart_) cancel(*std::exchange(restart_, std::nullopt));
  if (down_for == kNever) return;
  restart_ = at(now() + down_for, [this] {
    restart_.reset();
    start();
  });
}

Cluster::Cluster(const fs::path& folder)
    : gateway(machines.emplace_back("gateway", 1, folder, [this](Machine&) { run_gateway(); })), folder_(folder) {
  setenv("CROWFLY_ROOT_ACCESS_KEY", kKey, 1);
  setenv("CROWFLY_ROOT_SECRET_KEY", kKey, 1);
  const Shape shape = one_of(kShapes);
  parity = shape.parity;
  for (unsigned n = 1; n <= shape.targets; ++n) {
    Machine& target = *targets.emplace_back(&add_machine(fmt::format("target-{}", n), run_target));
    make_blank(target);
    settings.targets.push_back(fabric::Address::parse(url_of(target)));
    target.start();
  }
  settings.data = gateway.folder;
  settings.master_key_file = gateway.folder / "master-key";
  settings.server.listen = {address_of(gateway.number), kGatewayPort};
  settings.server.threads = 1 + random_below(2);
  settings.redundancy = layout::Redundancy::parse(shape.redundancy);
  settings.lease = std::chrono::milliseconds(1'000 + random_below(2'000));
  settings.device_timeout = std::chrono::milliseconds(1'000 + random_below(4'000));
  settings.repair.grace = std::chrono::seconds(2 + random_below(10));
  if (one_in(3)) settings.snapshot_every = 3s;
  settings.deallocates = !one_in(4);
  trace(fmt::format("{} on {} target(s), a lease of {} ms, snapshots every {} ms", shape.redundancy, shape.targets,
                    settings.lease.count(), settings.snapshot_every.value_or(0s).count()));

  observe_writes([this](const fs::path& file, uint64_t offset, uint64_t bytes) {
    if (file.filename() == "device.img") watch.check_write(file, offset, bytes);
  });
  gateway.on_end = [this] {
    is_serving_ = must_stop_ = false;
    watch.close();
    remount(gateway.folder);
  };
  sleep_for(10ms);
  gateway.start();
}

Machine& Cluster::add_machine(std::string name, std::function<void(Machine&)> program) {
  return machines.emplace_back(std::move(name), machines.size() + 1, folder_, std::move(program));
}

void Cluster::run_gateway() {
  if (replacement_) {
    const Instant instant;
    fs::remove_all(gateway.folder);
    replacement_->empty() ? void(fs::create_directory(gateway.folder)) : fs::rename(*replacement_, gateway.folder);
    replacement_.reset();
  }
  const auto wait_for_stop = [this](const std::string&) {
    trace("serving");
    is_serving_ = true;
    settings.restore.reset();
    has_old_folder_ = false;
    if (!is_catalog_damaged) watch.open(settings.data / "catalog.db");
    while (!must_stop_) wait(&must_stop_);
    is_serving_ = false;
    watch.close();
  };
  try {
    const auto ask_to_stop = [this] {
      if (!has_successor_) fail("takeover", "the gateway thinks that there is another");
    };
    gateway::serve(settings, {wait_for_stop, ask_to_stop});
  } catch (const std::exception& error) {
    const std::string_view reason = error.what();
    trace(fmt::format("exits: {}", reason));
    last_refusal = reason;
    if (reason.starts_with("the catalog is stale")) {
      if (!has_old_folder_) fail("lost commit", error.what());
      count("old folder refused");
      replace_data_folder(1s);
    }
    if (reason.find("catalog.db exists") != reason.npos) settings.restore.reset();
    if (reason.find("the journal is damaged") != reason.npos) fail("lost commit", error.what());
    if (!is_catalog_damaged && reason.find("catalog is damaged") != reason.npos) fail("lost commit", error.what());
    for (const layout::DeviceId device : destroyed_devices) {
      if (reason.find("--sole-catalog") != reason.npos ||
          reason.ends_with(fmt::format("--abandon-device {}", number(device))))
        settings.abandoned_devices.insert(device);
    }
  }
  gateway.kill(std::exchange(stays_down_, false) ? kNever : 1s, false);
}

void Cluster::replace_data_folder(Time down_for, const fs::path& copy) {
  {
    const Instant instant;
    watch.forget();
    settings.restore = copy.empty() ? std::optional<fs::path>("") : std::nullopt;
    has_old_folder_ = !copy.empty();
    replacement_ = copy;
  }
  gateway.kill(down_for, false);
}

Machine& Cluster::start_successor() {
  has_successor_ = true;
  watch.close();
  Machine& successor = add_machine("successor", [this](Machine& machine) {
    gateway::Settings own = settings;
    own.data = machine.folder;
    own.master_key_file = machine.folder / "master-key";
    own.server.listen.host = address_of(machine.number);
    own.restore = "";
    const auto wait_for_stop = [this](const std::string&) {
      is_successor_serving = true;
      wait(&is_successor_serving);
    };
    gateway::serve(own, {wait_for_stop, [] { fail("takeover", "the successor thinks that it was displaced"); }});
  });
  successor.start();
  return successor;
}

void Cluster::stop_gateway(bool stays_down) {
  must_stop_ = true;
  stays_down_ = stays_down;
  wake_all(&must_stop_);
}

Config Cluster::client_config(Path path, const Machine* through) const {
  return {.endpoint =
              fmt::format("http://{}:{}", address_of((through != nullptr ? *through : gateway).number), kGatewayPort),
          .credentials = {kKey, kKey},
          .path = path,
          .log = [](LogLevel, std::string_view message) { trace(message); },
          .sidecar_socket = "off"};
}

std::string Cluster::url_of(const Machine& target) {
  return fmt::format("nvme+tcp://{}:{}/{}/1", address_of(target.number), kTargetPort, kNqn);
}

void Cluster::make_blank(const Machine& target) {
  fs::remove(device_file(target));
  std::ofstream(device_file(target)).close();
  fs::resize_file(device_file(target), kDeviceBytes);
}

}  // namespace crowfly::simulation
