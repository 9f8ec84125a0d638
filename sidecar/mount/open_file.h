#pragma once

#include <set>

#include "sidecar/mount/errors.h"
#include "sidecar/mount/reading/read_ahead.h"
#include "sidecar/mount/tree/listings.h"
#include "sidecar/mount/writing/draft.h"

namespace crowfly::sidecar::mount {

// What all the handles of one node share: the version that they read, and a draft of the next. It decides when that is
// committed. Any thread may call it.
//
// 1. A commit is conditional on the version that was opened or last committed, unless an open truncated the file.
// 2. Any failure to change the file loses the draft, and is the error of every later change. So half is never
//    committed.
// 3. Its lock is taken before any Claim.
class OpenFile final : private Draft::Owner {
 public:
  // Holds a file still while its name changes. The file may be null.
  class Held {
   public:
    Held(std::shared_ptr<OpenFile> file, Call& call);

    bool is_new() const { return file_ && file_->is_new_; }  // It has no object yet.
    void commit();
    void keep_readable();  // For when its object is gone.

   private:
    const std::shared_ptr<OpenFile> file_;
    Call& call_;
    std::unique_lock<std::timed_mutex> lock_;
  };

  OpenFile(const Bucket& bucket, Inodes& inodes, Listings& listings, Budgets& budgets, NodePtr node)
      : bucket_(bucket), inodes_(inodes), listings_(listings), budgets_(budgets), node_(std::move(node)) {}

  // Saves a request, if that is the node's version.
  void adopt(std::shared_ptr<client::OpenObject> object, const Call& call);
  // `flags` are open(2)'s, with O_CREAT only for a new node.
  void add_writer(int flags, Call& call);
  // The last one commits what is left, unless it was killed, or all who wrote that were.
  void remove_writer(bool was_killed, Call& call);

  void read(uint64_t offset, size_t length, const Deliver& deliver, const Call& call);
  void write(uint64_t offset, std::span<const std::byte> bytes, bool is_from_mapping, Call& call);
  void resize(uint64_t size, Call& call);
  // For each close(2), of which there is one for each duplicate of a descriptor, in each process that inherited it.
  void flush(bool was_killed, Call& call);
  void sync(Call& call);

  void follow(const Call& call);  // Takes in what other clients have appended to an event file.
  void commit_log(Call& call);    // If it is one, and has waited long enough.
  void drop_idle_blocks();

 private:
  void read_base(uint64_t offset, std::span<std::byte> buffer, const Call& call) override;
  std::optional<PutRequest> destination(bool appends, const Call& call) override;

  std::unique_lock<std::timed_mutex> lock(const Call& call);  // Throws if it has failed.
  std::shared_ptr<ReadAhead> base(const Call& call);
  void keep_readable(const Call& call);
  void begin_draft(uint64_t base_size);
  void change(Call& call, const std::function<void()>& step);
  void commit(Call& call, bool may_try_again = false);
  bool is_last_close(const Call& call) const;
  void note_killed(pid_t process);
  void finish(bool was_killed, Call& call);
  void end_draft();
  Failure lose_draft(int number, std::string_view cause);

  const Bucket& bucket_;
  Inodes& inodes_;
  Listings& listings_;
  Budgets& budgets_;
  const NodePtr node_;

  std::timed_mutex mutex_;
  std::shared_ptr<ReadAhead> base_;  // Opened when it is first needed.
  std::string base_key_;
  std::unique_ptr<Draft> draft_;
  Instant drafted_at_{};
  std::set<pid_t> authors_;  // The living processes that have changed the draft.
  pid_t last_author_ = -1;   // A thread.
  pid_t opener_ = 0;         // The latest writer's thread.
  unsigned writers_ = 0;
  int failure_ = 0;
  bool lost_only_appends_ = false;  // So its readers may go on.
  bool has_killed_author_ = false;
  bool writer_reads_ = false;
  bool is_mapped_ = false;
  bool is_new_ = false;
  bool is_exclusive_ = false;
  bool is_unconditional_ = false;
  bool is_log_ = false;
  bool outlives_writer_ = false;  // What a killed writer leaves is worth keeping.
};

}  // namespace crowfly::sidecar::mount
