#include "gateway/catalog/database.h"

#include <spdlog/spdlog.h>

#include "gateway/error.h"

namespace crowfly::gateway {

void Database::pause(Pause what, std::string reason) {
  const std::lock_guard lock(pause_mutex_);
  if (has_halted()) return;
  reason_for_pause_ = std::move(reason);
  pause_ = what;
}

std::string Database::reason_for_pause() const {
  const std::lock_guard lock(pause_mutex_);
  return reason_for_pause_;
}

void Database::note_damage(const CatalogDamaged& found) {
  {
    const std::lock_guard lock(pause_mutex_);
    const bool is_first = !is_damaged_;
    if (is_first) damage_ = found.description;
    is_damaged_ = true;
    if (found.alters_rights) has_damaged_rights_ = true;
    if (!is_first) return;
  }
  spdlog::error("nothing can be changed, because {}", damage_);
}

std::string Database::damage() const { return is_damaged_ ? damage_ : ""; }

std::exception_ptr Database::refusal_for(const Job& job) const {
  if (is_damaged_ && !job.only_reads() && job.kind != Job::Kind::membership) {
    return std::make_exception_ptr(
        Error(Code::service_unavailable, "Nothing can be changed, because " + damage_ + "."));
  }
  const Pause pause = pause_;
  if (pause == Pause::none || (pause == Pause::writes && job.only_reads())) return nullptr;
  const char* lead = pause == Pause::all ? "This gateway is stopping, because " : "Nothing can be changed, because ";
  return std::make_exception_ptr(Error(Code::service_unavailable, lead + reason_for_pause() + "."));
}

void Database::admit(std::unique_ptr<Job> job) {
  const std::exception_ptr refusal = refusal_for(*job);
  if (!refusal) return enqueue(std::move(job));
  job->fail(refusal);
  job->deliver();
}

}  // namespace crowfly::gateway
