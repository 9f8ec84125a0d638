#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "layout/label.h"
#include "sdk/engine/engine.h"

namespace crowfly::test {

// A labelled namespace that does what a real target cannot be made to do on cue: lose what was not flushed, and break
// or fail at a chosen command. Lock `mutex` to touch it while an engine is using it.
struct MemoryDevice {
  std::mutex mutex;
  std::vector<std::byte> bytes;
  std::vector<std::byte> flushed;
  bool reachable = true;
  bool silent = false;  // Its commands wait.
  bool can_divert = false;
  int commands_waiting = 0;
  int commands_until_fault = -1;
  fabric::Outcome fault = fabric::Outcome::unknown;
  int connections = 0;
  int open_connections = 0;
};

class MemoryQueue : public fabric::Queue {
 public:
  MemoryQueue(MemoryDevice& device, uint32_t max_transfer_bytes) : device_(device) {
    const std::lock_guard lock(device.mutex);
    if (!device.reachable) throw fabric::Error("connection refused");
    limits_ = {device.bytes.size(), 512, max_transfer_bytes, 4};
    controller_ = {"nqn.test:host", static_cast<uint16_t>(++device.connections)};
    ++device.open_connections;
    ready_ = eventfd(0, EFD_NONBLOCK);
  }
  ~MemoryQueue() override {
    const std::lock_guard lock(device_.mutex);
    --device_.open_connections;
    close(ready_);
  }

  const fabric::Limits& limits() const override { return limits_; }
  const fabric::Controller& controller() const override { return controller_; }
  int descriptor() const override { return ready_; }
  const std::string& failure() const override { return failure_; }

  void submit(const fabric::Command& command) override {
    if (commands_.size() >= limits_.depth || command.data.size() > limits_.max_transfer_bytes) std::abort();
    commands_.push_back(command);
    eventfd_write(ready_, 1);
  }

  bool divert_reads(void* tag) override {
    const std::lock_guard lock(device_.mutex);
    for (fabric::Command& command : commands_) {
      if (device_.can_divert && command.tag == tag) command.data = {};
    }
    return device_.can_divert;
  }

  // One command at a time, the newest first, since nothing may rely on their order.
  void poll(std::vector<fabric::Completion>& completions) override {
    if (is_silent()) return std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (bool more = !commands_.empty(); more; more = !failure_.empty() && !commands_.empty()) {
      completions.push_back({commands_.back().tag, run(commands_.back()), "an injected fault"});
      commands_.pop_back();
    }
    if (eventfd_t count = 0; commands_.empty()) eventfd_read(ready_, &count);
  }

 private:
  bool is_silent() {
    const std::lock_guard lock(device_.mutex);
    device_.commands_waiting = static_cast<int>(commands_.size());
    return device_.silent;
  }

  fabric::Outcome run(const fabric::Command& command) {
    const std::lock_guard lock(device_.mutex);
    const bool is_counting = failure_.empty() && device_.commands_until_fault >= 0;
    if (is_counting) --device_.commands_until_fault;
    if (is_counting && device_.commands_until_fault < 0) {
      if (device_.fault != fabric::Outcome::unknown) return device_.fault;
      failure_ = "the connection was reset";
    }
    if (!device_.reachable) failure_ = "the connection was reset";
    if (!failure_.empty()) return fabric::Outcome::unknown;
    std::byte* at = &device_.bytes.at(command.offset_bytes);
    if (command.opcode == fabric::Opcode::read) std::copy_n(at, command.data.size(), command.data.begin());
    if (command.opcode == fabric::Opcode::write) std::copy(command.data.begin(), command.data.end(), at);
    if (command.opcode == fabric::Opcode::flush) device_.flushed = device_.bytes;
    return fabric::Outcome::done;
  }

  MemoryDevice& device_;
  fabric::Limits limits_;
  fabric::Controller controller_;
  std::string failure_;
  int ready_ = -1;
  std::vector<fabric::Command> commands_;
};

// Device N is at port N.
class MemoryDevices {
 public:
  MemoryDevices(uint32_t count, uint64_t bytes_each) {
    for (uint32_t n = 1; n <= count; ++n) {
      const layout::Label label{list.cluster.id, layout::DeviceId{n}, 1, bytes_each / layout::kBlockBytes};
      list.devices.push_back({label.device, "jbof", label.blocks, {url(n)}});
      MemoryDevice& device = devices_.emplace_back();
      device.bytes.resize(bytes_each);
      const layout::LabelBlock block = encode_label(label);
      std::copy(block.begin(), block.end(), device.bytes.begin());
      std::copy_backward(block.begin(), block.end(), device.bytes.end());
      device.flushed = device.bytes;
    }
  }

  static std::string url(uint32_t n) { return "nvme+tcp://127.0.0.1:" + std::to_string(n) + "/nqn.2026-01.test:a/1"; }

  // Calls `use` with the device locked.
  template <class Use>
  auto with(uint32_t n, Use use) {
    const std::lock_guard lock(devices_.at(n - 1).mutex);
    return use(devices_.at(n - 1));
  }

  void fail_after(uint32_t n, int commands, fabric::Outcome outcome = fabric::Outcome::unknown) {
    with(n, [&](MemoryDevice& device) {
      device.commands_until_fault = commands;
      device.fault = outcome;
    });
  }

  void lose_power() {
    for (uint32_t n = 1; n <= devices_.size(); ++n)
      with(n, [](MemoryDevice& device) { device.bytes = device.flushed; });
  }

  engine::Options engine_options(uint32_t max_transfer_bytes = 1 << 20) {
    engine::Options options{.reconnect_wait = std::chrono::milliseconds(0),
                            .hedge_after = std::chrono::milliseconds(0)};
    options.connector = [this, max_transfer_bytes](const fabric::Address& address, const fabric::ConnectOptions&) {
      return std::make_unique<MemoryQueue>(devices_.at(address.port - 1), max_transfer_bytes);
    };
    return options;
  }

  protocol::DeviceList list;

 private:
  std::deque<MemoryDevice> devices_;
};

// False if it has not come true after ten seconds.
template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace crowfly::test
