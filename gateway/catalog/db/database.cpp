#include "gateway/catalog/db/database.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/error.h"

namespace crowfly::gateway {
namespace {

constexpr int kMostHolds = 5;
constexpr std::chrono::seconds kLongestWaitForSnapshot{10};

}  // namespace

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
  if (is_damaged_ && !job.only_reads() && job.needs_membership()) {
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

Recorded Database::run_writes(sql::Transaction& db, JobBatch batch, bool may_append,
                              const std::function<void(Job&)>& run) try {
  db.finish_prefetching();
  for (const auto& job : batch) {
    if (db.is_full() && job != batch.front()) throw std::length_error("the batch is too large for one transaction");
    db.begin_operation(job->is_batched);
    try {
      if (job->replays_at_append && job->replays_at_append != replays_) throw AppendFailed(/*is_sent=*/true);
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
  const bool must_wait = journalling_ == Journalling::before_commit && !may_append;
  // On a shared catalog the database counts the attempts.
  Recorded recorded =
      recorder_.record(db, must_wait ? Journalling::later : journalling_, db.is_shared() ? 0 : last_attempt_);
  last_attempt_ = std::max(last_attempt_, recorded.id.attempt);
  db.send_changes();
  return recorded;
} catch (const CatalogDamaged&) {
  throw;
} catch (const sql::Unavailable&) {
  throw;
} catch (...) {
  throw Aborted{std::current_exception()};
}

bool Database::append(sql::Connection& connection, JobBatch batch, const Recorded& recorded) {
  if (recorded.frame.empty()) return false;
  try {
    return journal_->append(recorded.id.term, recorded.frame, [&connection] { connection.keep_alive(); });
  } catch (const AppendFailed& failure) {
    if (!failure.was_sent()) throw;
    for (const auto& job : batch) job->replays_at_append = job->replays_at_append.value_or(replays_);
    throw;
  }
}

void Database::commit_or_hold(Jobs& batch, const std::function<void(JobBatch)>& commit) {
  using State = Journal::State;
  const std::lock_guard lock(journal_mutex_);
  const State state = journal_ == nullptr ? State::ready : journal_->state();
  journalling_ = state == State::off ? Journalling::never : Journalling::later;
  if (state == State::scarce) hold_for_snapshot(batch);
  const auto needs_journal = [](const auto& job) { return job->priority != Job::Priority::ahead; };
  if (state == State::ready || (state == State::scarce && std::ranges::any_of(batch, needs_journal))) {
    if (journal_ != nullptr) journalling_ = Journalling::before_commit;
    try {
      return commit_or_isolate(batch, commit);
    } catch (const AppendFailed&) {
      journalling_ = Journalling::later;
    }
  }
  if (state != State::off) hold_for_journal(batch);
  if (!batch.empty()) commit_or_isolate(batch, commit);
}

void Database::hold(std::unique_ptr<Job>& job, const std::exception_ptr& refusal) {
  if (refusal) {
    job->fail(refusal);
    return std::exchange(job, nullptr)->deliver();
  }
  const std::lock_guard lock(held_mutex_);
  held_.push_back(std::move(job));
}

void Database::hold_for_journal(Jobs& batch) {
  for (std::unique_ptr<Job>& job : batch) {
    if (job->priority == Job::Priority::ahead) continue;
    hold(job, ++job->holds > kMostHolds ? std::make_exception_ptr(AppendFailed(job->replays_at_append.has_value()))
                                        : nullptr);
  }
  if (std::erase(batch, nullptr) > 0) journal_->wake();
}

void Database::hold_for_snapshot(Jobs& batch) {
  const auto now = std::chrono::steady_clock::now();
  for (std::unique_ptr<Job>& job : batch) {
    // One that may be in the journal already cannot be refused.
    if (job->priority >= Job::Priority::snapshot || job->replays_at_append) continue;
    job->waits_until = job->waits_until.value_or(now + kLongestWaitForSnapshot);
    if (now < job->waits_until) {
      hold(job, nullptr);
    } else if (job->priority == Job::Priority::usual) {
      hold(job, std::make_exception_ptr(Error(Code::slow_down,
                                              "The pool is full, and the journal has no room until the next snapshot. "
                                              "Try again, delete objects, or add a device.")));
    }
  }
  std::erase(batch, nullptr);
}

void Database::release_held(const std::string& refusal) {
  std::unique_lock lock(held_mutex_);
  Jobs jobs = std::exchange(held_, {});
  lock.unlock();
  for (std::unique_ptr<Job>& job : jobs) {
    if (refusal.empty()) {
      admit(std::move(job));
    } else {
      job->fail(std::make_exception_ptr(
          Error(job->replays_at_append ? Code::internal_error : Code::service_unavailable,
                "Nothing can be changed, because " + refusal + (refusal.ends_with('.') ? "" : "."))));
      job->deliver();
    }
  }
}

void Database::attach(Journal* journal) {
  {
    const std::lock_guard lock(journal_mutex_);
    journal_ = journal;
  }
  release_held(journal == nullptr ? "the gateway is stopping" : "");
}

void Database::set_takeover(Takeover takeover) {
  const std::lock_guard lock(takeover_mutex_);
  takeover_ = std::move(takeover);
  has_takeover_ = true;
}

Database::TakenOver Database::take_over(sql::Connection& connection, Doubts doubts) const {
  const std::lock_guard lock(takeover_mutex_);
  return takeover_(connection, doubts);
}

bool Database::is_displaced(sql::Transaction& db) const {
  return displaced_in_ != 0 && displaced_in_ == recorder_.term(db);
}

void Database::halt(const std::string& reason) {
  pause(Pause::all, reason);
  throw Error(Code::service_unavailable, "This gateway is stopping, because " + reason + ".");
}

void Database::halt_as_displaced() { halt(kDisplaced); }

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
