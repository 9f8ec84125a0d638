#include "target/controllers.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "sdk/fabric/address.h"
#include "sdk/fabric/queue.h"
#include "target/capabilities.h"

namespace crowfly::target {
namespace {

Controllers::Joined bad_field(uint32_t field) {
  return {{nvme::specific_status(NVME_SC_CONNECT_INVALID_PARAM), field}};
}

std::string text_of(const char (&field)[NVME_NQN_LENGTH]) { return {field, strnlen(field, sizeof field)}; }

bool has_valid_size(const nvme::Capsule& connect) {
  return connect.queue_entries() >= 2 && connect.queue_entries() <= kMaxQueueEntries;
}

void cut_from(Controller& controller, uint16_t first_queue_id) {
  for (const auto& [queue_id, stream] : controller.queues) {
    if (queue_id >= first_queue_id) stream->cut();
  }
}

}  // namespace

Controllers::Controllers(const Options& options) : options_(options) {
  for (const Subsystem& subsystem : options.subsystems) {
    if (std::ranges::find(volumes_, subsystem.nqn, &Volume::nqn) != volumes_.end()) {
      throw std::runtime_error("two subsystems are named " + subsystem.nqn);
    }
    volumes_.emplace_back(subsystem, options.report);
  }
}

Controllers::Joined Controllers::join(const nvme::Capsule& connect, const nvmf_connect_data& data, Stream& stream) {
  if (connect.record_format() != 0) return {{nvme::specific_status(NVME_SC_CONNECT_FORMAT)}};
  const auto volume = std::ranges::find(volumes_, text_of(data.subsysnqn), &Volume::nqn);
  const bool discovers = connect.queue_id() == 0 && text_of(data.subsysnqn) == fabric::kDiscoveryNqn;
  if (volume == volumes_.end() && !discovers) return bad_field(nvme::kBadSubsystemNqn);
  const std::string host_nqn = text_of(data.hostnqn);
  try {
    fabric::check_nqn(host_nqn);
  } catch (const fabric::Error&) {
    return bad_field(nvme::kBadHostNqn);
  }
  if (connect.queue_id() != 0) return attach(connect, data.cntlid, *volume, host_nqn, stream);
  if (data.cntlid != nvme::kAnyController) return bad_field(nvme::kBadControllerId);
  return create(connect, discovers ? nullptr : &*volume, host_nqn, stream);
}

Controllers::Joined Controllers::create(const nvme::Capsule& connect, Volume* volume, const std::string& host_nqn,
                                        Stream& stream) {
  const Access access =
      options_.admit ? options_.admit(host_nqn, volume != nullptr ? volume->nqn() : "") : Access::write;
  if (access == Access::none) {
    options_.report("refused host " + host_nqn + ", which is not admitted");
    return {{nvme::specific_status(NVME_SC_CONNECT_INVALID_HOST)}};
  }
  if (!has_valid_size(connect)) return bad_field(nvme::kBadQueueSize);
  const std::chrono::milliseconds keep_alive(connect.keep_alive_ms());
  if (keep_alive > kMaxKeepAlive) return bad_field(nvme::kBadKeepAlive);

  const std::lock_guard lock(mutex_);
  if (live_.size() == kMaxControllerId) return {{nvme::specific_status(NVME_SC_CONNECT_CTRL_BUSY)}};
  do {
    last_id_ = last_id_ % kMaxControllerId + 1;
  } while (live_.contains(last_id_));
  Controller& controller = live_[last_id_];
  controller.id = last_id_;
  controller.host_nqn = host_nqn;
  controller.volume = volume;
  controller.admin_socket = stream.descriptor();
  controller.access = access;
  controller.keep_alive_timeout = keep_alive.count() == 0 ? kDefaultKeepAlive : keep_alive;
  controller.last_command = platform::Clock::now();
  controller.queues[0] = &stream;
  return {{.result = controller.id}, &controller};
}

// The order of the first two checks is what a fence's probe relies on, with its impossible queue id. The host need not
// still be admitted, or a revoked writer could never be shown to be gone.
Controllers::Joined Controllers::attach(const nvme::Capsule& connect, uint16_t id, Volume& volume,
                                        const std::string& host_nqn, Stream& stream) {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(id);
  if (found == live_.end() || found->second.volume != &volume || found->second.host_nqn != host_nqn) {
    return bad_field(nvme::kBadControllerId);
  }
  Controller& controller = found->second;
  if (connect.queue_id() > kMaxIoQueues) return bad_field(nvme::kBadQueueId);
  if (!has_valid_size(connect)) return bad_field(nvme::kBadQueueSize);
  if (!controller.queues.contains(0) || !controller.is_enabled() || controller.queues.contains(connect.queue_id())) {
    return {{NVME_SC_CMD_SEQ_ERROR}};
  }
  controller.queues[connect.queue_id()] = &stream;
  return {{.result = id}, &controller};
}

void Controllers::leave(Controller& controller, uint16_t queue_id) {
  const std::lock_guard lock(mutex_);
  controller.queues.erase(queue_id);
  if (queue_id == 0) cut_from(controller, 1);
  if (controller.queues.empty()) live_.erase(live_.find(controller.id));
}

void Controllers::cut_io_queues(Controller& controller) {
  const std::lock_guard lock(mutex_);
  cut_from(controller, 1);
}

void Controllers::expire(platform::Clock::time_point now) {
  std::vector<std::string> hosts;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [id, controller] : live_) {
      if (now - controller.last_command.load() <= controller.keep_alive_timeout) continue;
      if (!controller.queues.begin()->second->is_cut()) hosts.push_back(controller.host_nqn);
      cut_from(controller, 0);
    }
  }
  for (const std::string& host : hosts) options_.report("dropped host " + host + ", whose keep-alive timer expired");
}

}  // namespace crowfly::target
