#include "sdk/engine/dial.h"

#include <algorithm>
#include <array>

#include "sdk/fabric/attached/attached_queue.h"

namespace crowfly::engine {
namespace {

enum class Topic { queue, attaching };

void pass_on_advice(Topic topic, const std::string& advice, const Options& options) {
  static std::array<std::atomic<bool>, 2> given{};
  if (!advice.empty() && options.on_advice && !given[static_cast<size_t>(topic)].exchange(true))
    options.on_advice(advice);
}

std::vector<std::string> in_turn(std::vector<std::string> paths, size_t turn) {
  if (paths.empty()) return paths;
  const std::string scheme = paths.front().substr(0, paths.front().find(':'));
  const auto end = std::ranges::find_if(paths, [&](const std::string& path) { return !path.starts_with(scheme); });
  std::rotate(paths.begin(), paths.begin() + static_cast<ptrdiff_t>(turn % (end - paths.begin())), end);
  return paths;
}

// Whatever keeps this process from one, such as its permissions, leaves it a controller of its own.
std::optional<Connection> dial_attached(const layout::ClusterId& cluster, const protocol::Device& device,
                                        const Options& options) {
  for (const std::string& file : fabric::attached_files(device.paths)) {
    try {
      auto queue = fabric::open_attached_queue(file, options.connect);
      if (uint64_t label_block = 0; mismatch(*queue, cluster, device, &label_block).empty())
        return Connection{std::move(queue), file, fabric::Transport::attached, label_block};
    } catch (const std::runtime_error& error) {
      pass_on_advice(Topic::attaching, std::string(error.what()) + "; so this process opens controllers of its own",
                     options);
    }
  }
  return std::nullopt;
}

Connection dial_paths(const layout::ClusterId& cluster, const protocol::Device& device, const Options& options,
                      size_t turn) {
  fabric::ConnectOptions connect = options.connect;
  if (!device.host_nqn.empty()) connect.host_nqn = device.host_nqn;
  Fault fault = Fault::unreachable;
  std::string causes;
  bool has_failed = false;  // A path on standby is no fault.
  Connection best;
  for (const std::string& path : in_turn(device.paths, turn)) {
    std::string cause;
    try {
      const auto address = fabric::Address::parse(path);
      if (best.queue && (best.queue->is_optimized() || address.transport != best.transport)) break;
      auto queue = options.connector(address, connect);
      uint64_t label_block = 0;
      cause = mismatch(*queue, cluster, device, &label_block);
      if (cause.empty()) {
        if (!best.queue || queue->is_optimized()) best = {std::move(queue), path, address.transport, label_block};
        continue;
      }
      has_failed = true;
      fault = Fault::wrong_device;
      cause = std::string(path).append(" ").append(cause).append("; check what the target exports there");
    } catch (const fabric::Standby& error) {
      cause = error.what();
    } catch (const std::exception& error) {
      has_failed = true;
      cause = error.what();
    }
    causes.append(causes.empty() ? "" : "; ").append(cause);
  }
  if (!best.queue) throw Error(fault, device.id, causes.empty() ? "the gateway lists no path to it" : causes);
  if (has_failed && options.on_path_fallback) options.on_path_fallback(device.id, causes);
  pass_on_advice(Topic::queue, best.queue->limits().advice, options);
  return best;
}

}  // namespace

std::optional<layout::Label> read_label(fabric::Queue& queue, uint64_t block) {
  layout::LabelBlock bytes;
  fabric::run(queue, {fabric::Opcode::read, block * layout::kBlockBytes, bytes});
  return layout::decode_label(bytes);
}

std::string mismatch(fabric::Queue& queue, const layout::ClusterId& cluster, const protocol::Device& device,
                     uint64_t* label_block) {
  if (queue.limits().capacity_bytes / layout::kBlockBytes < device.blocks) return "is smaller than the device";
  auto label = read_label(queue, 0);
  if (label_block != nullptr) *label_block = label ? 0 : device.blocks - 1;
  if (!label && device.blocks > 0) label = read_label(queue, device.blocks - 1);
  if (!label) return "has no Crowfly label";
  if (label->cluster != cluster) return "is labelled for another cluster, " + label->cluster.hex();
  if (label->device != device.id) return "is labelled as device " + std::to_string(number(label->device));
  if (label->blocks != device.blocks) return "is labelled with another size";
  return {};
}

Connection dial(const layout::ClusterId& cluster, const protocol::Device& device, const Options& options,
                const Purpose& purpose) {
  std::optional<Connection> connection;
  if (options.reads_attached && purpose.only_reads) connection = dial_attached(cluster, device, options);
  if (!connection) {
    connection = dial_paths(cluster, device, options, purpose.turn);
    connection->could_share =
        options.reads_attached && !purpose.only_reads && !fabric::attached_files(device.paths).empty();
  }
  if (options.on_connected) options.on_connected(device.id, connection->transport);
  return std::move(*connection);
}

}  // namespace crowfly::engine
