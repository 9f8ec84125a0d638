#include "sdk/engine/dial.h"

namespace crowfly::engine {
namespace {

void pass_on_advice(const std::string& advice, const Options& options) {
  static std::atomic<bool> given = false;
  if (!advice.empty() && options.on_advice && !given.exchange(true)) options.on_advice(advice);
}

}  // namespace

std::optional<layout::Label> read_label(fabric::Queue& queue, uint64_t block) {
  layout::LabelBlock bytes;
  fabric::run(queue, {fabric::Opcode::read, block * layout::kBlockBytes, bytes});
  return layout::decode_label(bytes);
}

std::string mismatch(fabric::Queue& queue, const layout::ClusterId& cluster, const layout::Device& device) {
  if (queue.limits().capacity_bytes / layout::kBlockBytes < device.blocks) return "is smaller than the device";
  auto label = read_label(queue, 0);
  if (!label && device.blocks > 0) label = read_label(queue, device.blocks - 1);
  if (!label) return "has no Crowfly label";
  if (label->cluster != cluster) return "is labelled for another cluster, " + label->cluster.hex();
  if (label->device != device.id) return "is labelled as device " + std::to_string(number(label->device));
  if (label->blocks != device.blocks) return "is labelled with another size";
  return {};
}

Connection dial(const layout::ClusterId& cluster, const layout::Device& device, const Options& options) {
  fabric::ConnectOptions connect = options.connect;
  if (!device.host_nqn.empty()) connect.host_nqn = device.host_nqn;
  Fault fault = Fault::unreachable;
  std::string causes;
  for (const std::string& path : device.paths) {
    std::string cause;
    try {
      const auto address = fabric::Address::parse(path);
      auto queue = options.connector(address, connect);
      cause = mismatch(*queue, cluster, device);
      if (cause.empty()) {
        if (!causes.empty() && options.on_path_fallback) options.on_path_fallback(device.id, causes);
        pass_on_advice(queue->limits().advice, options);
        return {std::move(queue), path, address.transport};
      }
      fault = Fault::wrong_device;
      cause = std::string(path).append(" ").append(cause).append("; check what the target exports there");
    } catch (const std::exception& error) {
      cause = error.what();
    }
    causes.append(causes.empty() ? "" : "; ").append(cause);
  }
  throw Error(fault, device.id, causes.empty() ? "the gateway lists no path to it" : causes);
}

}  // namespace crowfly::engine
