#pragma once

#include "gateway/catalog/journal_records.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

class Database;

// The journal's logs and anchors, and takeovers. None of these writes waits for the journal.
class JournalCatalog {
 public:
  // It blocks, and throws StaleCatalog, or std::runtime_error if another try may succeed.
  using Reader = std::function<Handover(const Position&)>;

  explicit JournalCatalog(Database& database) : database_(database) {}

  // Takeovers. One also happens by itself whenever a shared catalog may have lost commits.
  void set_reader(Reader reader);  // Before any write.
  Task<> take_over();
  Future<Position> position();
  // A device's fence is past this term. Unless the catalog is too, or is about to be, it halts.
  Future<> note_displaced(uint64_t term);
  [[noreturn]] void note_forked();  // It halts, and throws Error.

  // From now on, writes go to this one. Null to let them go ahead of any.
  void attach(Journal* journal);
  void release_held(const std::string& refusal = {});  // With a refusal, they fail.
  Future<> flush();                                    // Ready once every record so far is in the journal.

  Future<JournalSurvey> survey();
  // As strong a set as has room. Refused if that is less than the least.
  Future<OpenedLogs> open_logs(LogRequest request);
  Future<> close_logs(std::vector<UsedLog> logs);
  Future<> require_snapshot();  // Since the journal is not whole without a new one.

  Future<Anchor> draft_anchor();
  // It is on enough devices. So older snapshots go, with the logs that the newest has no need of.
  Future<> note_anchored(Anchor anchor);

 private:
  Database& database_;
};

}  // namespace crowfly::gateway
