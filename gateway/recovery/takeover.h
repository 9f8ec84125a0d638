#pragma once

#include <mutex>

#include "gateway/catalog/catalog.h"
#include "gateway/recovery/journal_tail.h"

namespace crowfly::gateway {

// Begins a term: it raises each device's fence, so that no earlier gateway can acknowledge another change, and then
// gives the catalog the records that it lacks. It does so whenever the catalog asks, and must outlive that.
class Takeover {
 public:
  struct Options {
    std::vector<fabric::Address> targets;
    fabric::ConnectOptions connect;
    std::filesystem::path scratch;
    MasterKeyOptions keys;
    bool accepts_loss = false;  // At the start.
    bool is_sole_catalog = false;
    std::set<layout::DeviceId> abandoned;
  };

  explicit Takeover(Options options) : options_(std::move(options)) {}

  // Takes over if the catalog has a journal, or `wants_journal`. It blocks, and throws std::runtime_error.
  void start(Catalog& catalog, bool wants_journal);

  bool is_sole_catalog() const { return options_.is_sole_catalog; }

  // Until the term's first append, another fence on such a device can only be a rival's. Any thread may call these.
  bool has_just_fenced(layout::DeviceId device, uint64_t term) const;
  void note_append() { is_new_ = false; }

 private:
  Handover read(const Position& position);
  void require_quorum(const PoolReader& pool, const Anchor& newest, bool has_rival) const;
  PoolReader connect(const Anchor& anchor, bool must_hurry) const;
  std::string catch_up(PoolReader& pool, const Position& position, JournalTail& tail, Anchor& anchor);

  const Options options_;
  std::string remedy_if_stale_;
  mutable std::mutex mutex_;
  std::shared_ptr<PoolReader> at_start_;  // Connected beforehand, since other gateways wait for a takeover.
  uint64_t term_ = 0;
  std::set<layout::DeviceId> fenced_;
  std::atomic<bool> is_new_ = false;
  std::atomic<bool> must_wait_ = false;
};

}  // namespace crowfly::gateway
