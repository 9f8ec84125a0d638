#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <stop_token>

#include "gateway/catalog/damage.h"
#include "gateway/catalog/job.h"

namespace crowfly::gateway {

// Runs functions of a sql::Connection& on threads of its own. Writes happen one at a time, those of other gateways too,
// and all that queued up during the last commit share the next.
class Database {
 public:
  virtual ~Database() = default;

  // Sees one snapshot, taken after this call.
  template <class Work>
  auto read(Work work) {
    return submit(Job::Kind::read, std::move(work));
  }

  // The same, in one round trip if `rehearsal` makes every query that `work` does.
  template <class Rehearsal, class Work>
  auto glance(Rehearsal rehearsal, Work work) {
    return submit(Job::Kind::glance, std::move(work), std::move(rehearsal));
  }

  // The same for a few rows, but done at once on the calling thread if that needs no wait for the disk or a lock. So it
  // may be run twice. A change of thread costs more than a lookup does.
  template <class Work>
  auto look_up(Work work) {
    return look_up_as(Job::Kind::read, std::move(work), NoRehearsal());
  }

  template <class Rehearsal, class Work>
  auto look_up(Rehearsal rehearsal, Work work) {
    return look_up_as(Job::Kind::glance, std::move(work), std::move(rehearsal));
  }

  // Is undone if it throws.
  template <class Work>
  auto write(Work work, Job::Kind kind = Job::Kind::write) {
    return submit(kind, std::move(work));
  }

  template <class Work>
  auto write_routine(Work work) {
    return write(std::move(work), Job::Kind::routine);
  }

  template <class Rehearsal, class Work>
  auto write_routine(Rehearsal rehearsal, Work work) {
    return submit(Job::Kind::routine, std::move(work), std::move(rehearsal));
  }

  // A change to who may do what, or to where objects go.
  template <class Work>
  auto write_access(Work work) {
    return write(
        [work = std::move(work)](sql::Connection& db) {
          db.run("UPDATE cluster SET amendments = amendments + 1");
          return work(db);
        },
        Job::Kind::access);
  }

  // Rises with each write_access(), as far as the newest snapshot that has been read shows. Nothing during its commit.
  virtual std::optional<uint64_t> access_version() const = 0;

  virtual bool is_shared() const { return false; }
  virtual uint64_t gateway() const { return 0; }
  virtual std::string name() const { return ""; }
  virtual uint64_t resync_count() const { return 0; }

  // Makes a SQLite file. It blocks, and holds up no other work.
  virtual void copy_to(const std::filesystem::path& file, const std::stop_token& stop) = 0;

  // Reads all that is stored, in one snapshot. It blocks, holds up no other work, and throws CatalogDamaged.
  virtual void verify(const std::stop_token& stop) = 0;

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

 protected:
  std::exception_ptr refusal_for(const Job& job) const;  // Null unless it is paused or damaged.

 private:
  struct NoRehearsal {
    void operator()(sql::Connection& /*db*/) const {}
  };

  template <class Work, class Rehearsal = NoRehearsal, class Value = std::invoke_result_t<Work&, sql::Connection&>>
  Future<Value> submit(Job::Kind kind, Work work, Rehearsal rehearsal = {}) {
    Future<Value> future;
    admit(std::make_unique<JobOf<Work, Rehearsal, Value>>(kind, std::move(work), std::move(rehearsal), future));
    return future;
  }

  template <class Work, class Rehearsal, class Value = std::invoke_result_t<Work&, sql::Connection&>>
  Future<Value> look_up_as(Job::Kind kind, Work work, Rehearsal rehearsal) {
    Future<Value> future;
    const auto attempt = [&](sql::Connection& connection) { future.settle().return_value(work(connection)); };
    std::exception_ptr refusal;
    if (pause_ == Pause::all || !try_in_haste(std::ref(attempt), refusal)) {
      return submit(kind, std::move(work), std::move(rehearsal));
    }
    if (refusal) future.settle().fail(std::move(refusal));
    return future;
  }

  void admit(std::unique_ptr<Job> job);
  virtual void enqueue(std::unique_ptr<Job> job) = 0;
  virtual bool try_in_haste(const std::function<void(sql::Connection&)>& /*work*/, std::exception_ptr& /*refusal*/) {
    return false;
  }

  std::atomic<Pause> pause_ = Pause::none;
  mutable std::mutex pause_mutex_;
  std::string reason_for_pause_;
  std::atomic<bool> is_damaged_ = false;
  std::atomic<bool> has_damaged_rights_ = false;
  std::string damage_;  // Never changed once is_damaged_ is set.
};

}  // namespace crowfly::gateway
