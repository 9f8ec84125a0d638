#pragma once

#include "gateway/cluster/clock.h"
#include "gateway/recovery/journal_writer.h"

namespace crowfly::gateway {

// Reads the journal and the anchors back from time to time, since nothing else would until they are needed. A log that
// is damaged calls for a snapshot, and an anchor that is missing is written again.
class JournalChecker {
 public:
  JournalChecker(Catalog& catalog, JournalWriter& writer, AnchorWriter& anchors, Arenas& arenas,
                 const Membership& membership, fabric::ConnectOptions connect, Clock clock,
                 std::chrono::milliseconds lease);

  Task<> run_once();  // Blocks its thread.

 private:
  Catalog& catalog_;
  JournalWriter& writer_;
  AnchorWriter& anchors_;
  Arenas& arenas_;
  const Membership& membership_;
  const fabric::ConnectOptions connect_;
  const Clock clock_;
  const std::chrono::milliseconds least_interval_;
  layout::Instant due_at_;
};

}  // namespace crowfly::gateway
