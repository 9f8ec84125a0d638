#pragma once

// The real gateway and the real software targets, each on a simulated machine.

#include <deque>

#include "crowfly/client.h"
#include "gateway/settings.h"
#include "test/simulation/block_watch.h"
#include "test/simulation/os/scheduler.h"

namespace crowfly::simulation {

// One program, which is started again whenever it has ended.
class Machine {
 public:
  Machine(std::string name, uint8_t number, const std::filesystem::path& disks, std::function<void(Machine&)> program);

  // Returns at once. The program starts again after `down_for`, or with kNever at start().
  void kill(Time down_for, bool loses_power);
  void start();
  Process* process() const { return process_; }  // Null while it is down.

  const std::string name;
  const uint8_t number;
  const std::filesystem::path folder;
  std::function<void()> on_end = [] {};

 private:
  std::function<void(Machine&)> program_;
  Process* process_ = nullptr;
  std::optional<Events::iterator> restart_;
};

class Cluster {
 public:
  // Its shape and settings are random.
  explicit Cluster(const std::filesystem::path& folder);

  bool is_serving() const { return is_serving_; }
  // As SIGTERM does. With `stays_down`, until gateway.start().
  void stop_gateway(bool stays_down);
  Machine& add_machine(std::string name, std::function<void(Machine&)> program);
  Config client_config(Path path, const Machine* through = nullptr) const;
  // The gateway is killed, and starts again with this in place of its data folder, or with none.
  void replace_data_folder(Time down_for, const std::filesystem::path& copy = {});
  // Another gateway, which restores the pool while the first still runs.
  Machine& start_successor();

  static std::filesystem::path device_file(const Machine& target) { return target.folder / "device.img"; }
  static std::string url_of(const Machine& target);
  static void make_blank(const Machine& target);

  std::deque<Machine> machines;
  Machine& gateway;
  std::vector<Machine*> targets;
  unsigned parity = 0;
  std::set<layout::DeviceId> destroyed_devices;  // The operator abandons these, when the gateway asks.
  bool is_catalog_damaged = false;
  bool is_successor_serving = false;
  std::string last_refusal;  // Why the gateway last ended by itself.
  gateway::Settings settings;
  BlockWatch watch;

 private:
  void run_gateway();

  std::filesystem::path folder_;
  bool is_serving_ = false;
  bool must_stop_ = false;
  bool stays_down_ = false;
  std::optional<std::filesystem::path> replacement_;
  bool has_old_folder_ = false;
  bool has_successor_ = false;
};

}  // namespace crowfly::simulation
