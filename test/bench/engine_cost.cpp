// What the engine itself costs, on a transport that moves nothing. It prints one line of JSON.

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <future>

#include "layout/crc.h"
#include "layout/label.h"
#include "platform/descriptor.h"
#include "sdk/engine/engine.h"

namespace {

using namespace crowfly;

constexpr uint64_t kDeviceBlocks = 1 << 20;
constexpr uint64_t kMemoryBytes = 1 << 30;  // Far more than the caches hold, as after a NIC has written it.
const layout::Label kLabel{{}, layout::DeviceId{1}, 1, kDeviceBlocks};

// Completes each read at once, and leaves its buffer as it was.
class NullQueue final : public fabric::Queue {
 public:
  const fabric::Limits& limits() const override { return limits_; }
  const fabric::Controller& controller() const override { return controller_; }
  int descriptor() const override { return never_.descriptor(); }
  const std::string& failure() const override { return failure_; }

  void submit(const fabric::Command& command) override {
    if (command.offset_bytes == 0) std::ranges::copy(encode_label(kLabel), command.data.begin());
    tags_.push_back(command.tag);
  }

  void poll(std::vector<fabric::Completion>& completions) override {
    for (void* tag : tags_) completions.push_back({.tag = tag});
    tags_.clear();
  }

 private:
  const fabric::Limits limits_{kDeviceBlocks * layout::kBlockBytes, layout::kBlockBytes, 1 << 20, 32};
  const fabric::Controller controller_;
  const std::string failure_;
  platform::Flag never_;
  std::vector<void*> tags_;
};

// Of an object of zeroes, which the buffers hold already.
std::shared_ptr<const layout::Layout> layout_of(std::span<const std::byte> zeroes) {
  layout::Shard shard{{kLabel.device, layout::kLabelAreaBlocks, zeroes.size() / layout::kBlockBytes}};
  shard.checksums.assign(layout::divide_up(zeroes.size(), layout::kChunkBytes),
                         layout::crc32c(zeroes.first(std::min<size_t>(zeroes.size(), layout::kChunkBytes))));
  const layout::Segment segment{0, zeroes.size(), layout::kStripeUnitBytes, layout::kChunkBytes, {shard}};
  return std::make_shared<layout::Layout>(layout::Layout{zeroes.size(), {{0, zeroes.size(), {}, 0, {segment}}}});
}

// Seconds of CPU for each read, which is one command, going through all the memory.
double cost_of_reads(engine::Engine& engine, std::span<std::byte> memory, size_t bytes) {
  const auto layout = layout_of(memory.first(bytes));
  const std::clock_t began = std::clock();
  constexpr size_t kAtOnce = 256;
  for (size_t first = 0; first < memory.size(); first += kAtOnce * bytes) {
    struct Round {
      std::promise<void> ended;
      size_t left = kAtOnce;
      std::exception_ptr error;
    };
    const auto round = std::make_shared<Round>();
    for (size_t index = 0; index < kAtOnce; ++index) {
      engine.read(layout, 0, memory.subspan(first + index * bytes, bytes), [round](const std::exception_ptr& error) {
        if (error) round->error = error;
        if (--round->left == 0) round->ended.set_value();
      });
    }
    round->ended.get_future().wait();
    if (round->error) std::rethrow_exception(round->error);
  }
  const size_t reads = memory.size() / bytes;
  return static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC / static_cast<double>(reads);
}

}  // namespace

int main() try {
  engine::Options options{.threads = 1};
  options.connector = [](const fabric::Address&, const fabric::ConnectOptions&) {
    return std::make_unique<NullQueue>();
  };
  engine::Engine engine(options);
  engine.set_devices({.devices = {{kLabel.device, "jbof", kDeviceBlocks, {"nvme+tcp://127.0.0.1:1/nqn.null/1"}}}});
  std::vector<std::byte> memory(kMemoryBytes, std::byte{1});
  std::ranges::fill(memory, std::byte{0});
  std::array<double, 5> small{};
  std::array<double, 5> large{};
  for (size_t trial = 0; trial < small.size(); ++trial) {
    small[trial] = cost_of_reads(engine, memory, 4 << 10);
    large[trial] = cost_of_reads(engine, memory, 1 << 20);
  }
  std::ranges::sort(small);
  std::ranges::sort(large);
  fmt::print("{{\"4096\": {}, \"1048576\": {}}}\n", small[2], large[2]);
} catch (const std::exception& error) {
  fmt::print(stderr, "engine-bench: {}\n", error.what());
  return 1;
}
