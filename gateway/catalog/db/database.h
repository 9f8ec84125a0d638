#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <stop_token>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/job.h"
#include "gateway/catalog/db/journal.h"

namespace crowfly::gateway {

class CommitTracker;

// The transaction runner. An operation is a function of a sql::Transaction&, which it runs on a thread of its own.
// Writes are serializable, with those of other gateways too, and all that queued up during one commit share the next.
//
// A batched operation also has prefetch(sql::Transaction&), which names the rows that it will want. PostgreSQL is asked
// for those of a whole batch together. A batched write changes no setting of a bucket, pool or device.
class Database {
 public:
  // What comes before and after the operations of every transaction that writes.
  struct Recorder {
    void (*prefetch)(sql::Transaction& db);
    Recorded (*record)(sql::Transaction& db, Journalling journalling, uint64_t last_attempt);
    uint64_t (*term)(sql::Transaction& db);
    std::optional<bool> (*has_record)(sql::Transaction& db, const Recorded& recorded);
  };

  // A takeover is all that its transaction does. It throws Error.
  struct Doubts {
    bool may_lack_commits = false;
    bool lacks_commits = false;
    bool is_on_same_server = false;
  };
  struct TakenOver {
    uint64_t term = 0;
    bool has_rolled_back = false;
  };
  using Takeover = std::function<TakenOver(sql::Connection&, Doubts)>;

  explicit Database(Recorder recorder) : recorder_(recorder) {}
  virtual ~Database() = default;

  // Sees one snapshot, taken after this call.
  template <class Work>
  auto read(Work work) {
    return submit(Job::Kind::read, std::move(work));
  }

  // The same for a few rows, but done at once on the calling thread if that needs no wait for the disk or a lock. So it
  // may be run twice. A change of thread costs more than a lookup does.
  template <class Work, class Value = std::invoke_result_t<const Work&, sql::Transaction&>>
  Future<Value> look_up(Work work) {
    Future<Value> future;
    const auto attempt = [&](sql::Transaction& db) { future.settle().return_value(work(db)); };
    std::exception_ptr refusal;
    if (has_halted() || !try_without_waiting(std::ref(attempt), refusal)) return read(std::move(work));
    if (refusal) future.settle().fail(std::move(refusal));
    return future;
  }

  // Is undone if it throws.
  template <class Work>
  auto write(Work work, Job::Kind kind = Job::Kind::write) {
    return submit(kind, std::move(work), Job::Priority::usual);
  }
  template <class Work>
  auto write(Work work, Job::Priority priority) {
    return submit(Job::Kind::write, std::move(work), priority);
  }

  // The same, but while the journal cannot be written it commits ahead of it. That is safe for a write that grants no
  // blocks, and that no S3 client is answered by.
  template <class Work>
  auto write_ahead(Work work, Job::Kind kind = Job::Kind::write) {
    return submit(kind, std::move(work));
  }

  void set_takeover(Takeover takeover);
  void attach(Journal* journal);
  void release_held(const std::string& refusal);
  void note_displaced(uint64_t term) { displaced_in_ = term; }
  // Rises when a takeover has made up for lost commits.
  uint64_t replays() const { return replays_; }
  void note_replay() { ++replays_; }

  // Rises with each write of Kind::access, as far as the newest snapshot that has been read shows. Nothing during its
  // commit, which some readers may see and others not.
  virtual std::optional<uint64_t> access_version() const = 0;

  // These two block, hold up no other work, and throw CatalogDamaged. The first makes a SQLite file. The second reads
  // all that is stored, and then calls `more` in the same snapshot.
  virtual void copy_to(const std::filesystem::path& file, const std::stop_token& stop) = 0;
  virtual void verify(const std::stop_token& stop, const std::function<void(sql::Transaction&)>& more) = 0;

  // Null, 0 and empty, unless gateways share it.
  virtual CommitTracker* tracker() { return nullptr; }
  virtual uint64_t gateway() const { return 0; }
  virtual std::string name() const { return ""; }

  // From the first on, writes are refused. A gateway stays a member, so that it can go on reading.
  void note_damage(const CatalogDamaged& found);
  std::string damage() const;
  bool has_damaged_rights() const { return has_damaged_rights_; }

  // What the disk holds is then unknown, and nothing may be built on it.
  virtual bool has_failed_to_sync() const { return false; }

  // Later jobs of that kind are refused. Pausing all is for good.
  enum class Pause { none, writes, all };
  void pause(Pause what, std::string reason = {});
  bool has_halted() const { return pause_ == Pause::all; }
  std::string reason_for_pause() const;

  // The steps of a transaction that writes, for whatever begins and commits it.
  struct Aborted {  // By one of its statements or operations, before its commit.
    std::exception_ptr cause;
  };
  void prefetch(sql::Transaction& db, JobBatch batch) const;
  // Sets each job's outcome, and sends the changes. `run` runs one job, or throws to refuse it. Throws Aborted.
  Recorded run_writes(sql::Transaction& db, JobBatch batch, bool may_append, const std::function<void(Job&)>& run);
  // False if the commit must be synced, since the journal does not have enough copies of it. Throws AppendFailed.
  bool append(sql::Connection& connection, JobBatch batch, const Recorded& recorded);
  bool is_displaced(sql::Transaction& db) const;
  [[noreturn]] void halt(const std::string& reason);
  [[noreturn]] void halt_as_displaced();
  bool can_take_over() const { return has_takeover_; }
  TakenOver take_over(sql::Connection& connection, Doubts doubts) const;
  const Recorder& recorder() const { return recorder_; }

 protected:
  std::exception_ptr refusal_for(const Job& job) const;  // Null unless it is paused or damaged.
  // If `commit` throws Aborted, each job gets a transaction of its own, so that only the one to blame fails. Anything
  // else that it throws for the whole batch is thrown on.
  static void commit_or_isolate(JobBatch batch, const std::function<void(JobBatch)>& commit);
  // The same, but it takes out the jobs that must wait for the journal.
  void commit_or_hold(Jobs& batch, const std::function<void(JobBatch)>& commit);
  Journalling journalling() const { return journalling_; }  // Of the batch that is being committed.
  static void fail_all(JobBatch batch);                     // With the exception that is being handled.

 private:
  template <class Work, class Value = std::invoke_result_t<const Work&, sql::Transaction&>>
  Future<Value> submit(Job::Kind kind, Work work, Job::Priority priority = Job::Priority::ahead) {
    Future<Value> future;
    auto job = std::make_unique<JobOf<Work, Value>>(kind, std::move(work), future);
    job->priority = priority;
    admit(std::move(job));
    return future;
  }

  void admit(std::unique_ptr<Job> job);
  void hold(std::unique_ptr<Job>& job, const std::exception_ptr& refusal);
  void hold_for_journal(Jobs& batch);
  void hold_for_snapshot(Jobs& batch);
  virtual void enqueue(std::unique_ptr<Job> job) = 0;
  virtual bool try_without_waiting(const std::function<void(sql::Transaction&)>& /*work*/,
                                   std::exception_ptr& /*refusal*/) {
    return false;
  }

  const Recorder recorder_;

  mutable std::mutex takeover_mutex_;
  Takeover takeover_;
  std::atomic<bool> has_takeover_ = false;
  std::mutex journal_mutex_;  // Held for each batch.
  Journal* journal_ = nullptr;
  Journalling journalling_ = Journalling::later;
  uint64_t last_attempt_ = 0;
  std::atomic<uint64_t> displaced_in_ = 0;
  std::atomic<uint64_t> replays_ = 0;
  std::mutex held_mutex_;
  Jobs held_;

  std::atomic<Pause> pause_ = Pause::none;
  mutable std::mutex pause_mutex_;
  std::string reason_for_pause_;
  std::atomic<bool> is_damaged_ = false;
  std::atomic<bool> has_damaged_rights_ = false;
  std::string damage_;  // Never changed once is_damaged_ is set.
};

}  // namespace crowfly::gateway
