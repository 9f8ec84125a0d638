#include "gateway/space/own_controllers.h"

namespace crowfly::gateway {
namespace {

constexpr std::chrono::minutes kRemembered{5};

}  // namespace

void OwnControllers::note_alive(const std::string& path, uint16_t id, Time at) {
  const std::lock_guard lock(mutex_);
  const bool is_new = alive_at_.insert_or_assign({path, id}, at).second;
  if (is_new) std::erase_if(alive_at_, [at](const auto& entry) { return entry.second + kRemembered < at; });
}

bool OwnControllers::was_alive_after(const std::string& path, uint16_t id, Time time) const {
  const std::lock_guard lock(mutex_);
  const auto found = alive_at_.find({path, id});
  return found != alive_at_.end() && found->second > time;
}

}  // namespace crowfly::gateway
