#include "gateway/space/own_controllers.h"

namespace crowfly::gateway {
namespace {

constexpr std::chrono::minutes kRemembered{5};

}  // namespace

void OwnControllers::watch(fabric::ConnectOptions& options) {
  options.on_connect = std::bind_front(&OwnControllers::note_open, this);
  options.on_keep_alive = std::bind_front(&OwnControllers::note_alive, this);
}

void OwnControllers::note_alive(const std::string& path, const fabric::Controller& controller, Time at) {
  const std::lock_guard lock(mutex_);
  const bool is_new = alive_at_.insert_or_assign({path, controller.head, controller.id}, at).second;
  if (is_new) std::erase_if(alive_at_, [at](const auto& entry) { return entry.second + kRemembered < at; });
}

bool OwnControllers::was_alive_after(const std::string& path, const std::string& head, uint16_t id, Time time) const {
  const std::lock_guard lock(mutex_);
  const auto found = alive_at_.find({path, head, id});
  return found != alive_at_.end() && found->second > time;
}

void OwnControllers::note_open(const std::string& path, std::weak_ptr<const fabric::Controller> controller) {
  const std::lock_guard lock(mutex_);
  auto& open = open_[path];
  std::erase_if(open, [](const auto& one) { return one.expired(); });
  open.push_back(std::move(controller));
}

std::weak_ptr<const fabric::Controller> OwnControllers::oldest_open(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(path);
  if (found == open_.end()) return {};
  for (const auto& one : found->second) {
    if (!one.expired()) return one;
  }
  return {};
}

}  // namespace crowfly::gateway
