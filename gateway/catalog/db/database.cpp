#include "gateway/catalog/db/database.h"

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

void Database::prefetch(sql::Transaction& db, JobBatch batch) const {
  recorder_.prefetch(db);
  for (const auto& job : batch) job->prefetch(db);
}

void Database::run_writes(sql::Transaction& db, JobBatch batch, const std::function<void(Job&)>& run) const try {
  db.finish_prefetching();
  for (const auto& job : batch) {
    if (db.is_full() && job != batch.front()) throw std::length_error("the batch is too large for one transaction");
    db.begin_operation(job->is_batched);
    try {
      run(*job);
    } catch (const CatalogDamaged&) {
      throw;
    } catch (const sql::Unavailable&) {
      throw;
    } catch (...) {
      if (!db.undo_operation()) throw;
      job->fail(std::current_exception());
    }
  }
  recorder_.record(db);
  db.send_changes();
} catch (const CatalogDamaged&) {
  throw;
} catch (const sql::Unavailable&) {
  throw;
} catch (...) {
  throw Aborted{std::current_exception()};
}

void Database::commit_or_isolate(JobBatch batch, const std::function<void(JobBatch)>& commit) {
  try {
    return commit(batch);
  } catch (const Aborted& aborted) {
    if (batch.size() == 1) return batch.front()->fail(aborted.cause);
  }
  for (size_t next = 0; next < batch.size(); ++next) {
    try {
      commit_or_isolate(batch.subspan(next, 1), commit);
    } catch (...) {
      // Those before it have committed. Those after it have not been tried, so they must not share its doubt.
      fail_all(batch.subspan(next, 1));
      for (const auto& job : batch.subspan(next + 1)) {
        job->fail(std::make_exception_ptr(sql::Unavailable("The catalog is not taking writes; try again.")));
      }
      return;
    }
  }
}

// Each job's caller gets its own, since ThreadSanitizer cannot tell that one which threads share is freed safely.
void Database::fail_all(JobBatch batch) {
  for (const auto& job : batch) {
    try {
      throw;
    } catch (const CatalogDamaged& found) {
      if (job) job->fail(std::make_exception_ptr(found));
    } catch (const Error& error) {
      if (job) job->fail(std::make_exception_ptr(error));
    } catch (...) {
      if (job) job->fail(std::current_exception());
    }
  }
}

void Database::admit(std::unique_ptr<Job> job) {
  const std::exception_ptr refusal = refusal_for(*job);
  if (!refusal) return enqueue(std::move(job));
  job->fail(refusal);
  job->deliver();
}

}  // namespace crowfly::gateway
