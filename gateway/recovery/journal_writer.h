#pragma once

#include <condition_variable>
#include <thread>

#include "gateway/cluster/membership.h"
#include "gateway/recovery/log_set.h"
#include "gateway/recovery/term_lease.h"

namespace crowfly::gateway {

// Appends the catalog's records to logs in the pool. A thread of its own opens those, and keeps the anchors current.
class JournalWriter final : public Journal {
 public:
  struct Options {
    std::filesystem::path data_folder;  // A journal begins once any device is outside it.
    std::chrono::milliseconds lease{};
    engine::Share share;
  };

  // It blocks, until the catalog's records are in the journal or that has failed once.
  JournalWriter(Catalog& catalog, Arenas& arenas, AnchorWriter& anchors, Takeover& takeover, TermLease& lease,
                const Membership& membership, Options options);
  ~JournalWriter() override;

  void close();  // Gives back what its logs have not used. It blocks, and throws Error.

  // Any thread may call these four.
  void leave(const std::set<ReservationId>& damaged);  // It closes those, if they are open.
  std::string trouble() const;
  bool has_outside_devices() const { return has_outside_devices_; }
  std::vector<JournalLog> open_logs() const;

  State state() override;
  bool append(uint64_t term, std::string_view frame, const std::function<void()>& keep_alive) override;
  void wake() override;

 private:
  using Clock = std::chrono::steady_clock;

  void try_to_flush();
  void stop();
  void run(const std::stop_token& stop);
  void tend();
  void tend_logs(const JournalSurvey& survey);
  void tend_anchors(const JournalSurvey& survey);
  bool could_be_better(const LogSet& set, const Anchor& anchor);
  std::shared_ptr<LogSet> open_set(const JournalSurvey& survey, uint64_t least_blocks, uint64_t blocks);
  void close_retired();
  bool should_leave(const LogSet& set, const Replies::Tally& tally, const Anchor& anchor, bool is_late);
  void note_failures(const Replies::Tally& tally);
  void retire(std::shared_ptr<LogSet>& set);  // Requires the mutex.

  Catalog& catalog_;
  Arenas& arenas_;
  AnchorWriter& anchors_;
  Takeover& takeover_;
  TermLease& lease_;
  const Membership& membership_;
  const Options options_;

  std::atomic<bool> has_outside_devices_ = false;
  mutable std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  bool is_off_ = true;
  bool is_scarce_ = false;
  std::shared_ptr<const Anchor> anchor_;  // For its devices and strengths.
  std::shared_ptr<LogSet> current_;
  std::shared_ptr<LogSet> next_;
  std::vector<std::shared_ptr<LogSet>> retired_;
  uint64_t wanted_blocks_ = 0;  // By a frame that did not fit.
  std::string trouble_;

  // Only for its thread.
  uint64_t set_blocks_ = 0;
  size_t rotation_ = 0;
  Clock::time_point improve_at_;
  Clock::time_point publish_at_;
  std::jthread thread_;
};

bool has_device_outside(const std::filesystem::path& folder, const std::vector<fabric::Address>& paths);

}  // namespace crowfly::gateway
