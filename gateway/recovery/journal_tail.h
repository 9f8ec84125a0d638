#pragma once

#include <filesystem>
#include <fstream>
#include <mutex>

#include "gateway/recovery/pool_reader.h"

namespace crowfly::gateway {

// The records of the journal that a catalog lacks. They wait in a scratch file, since they may be many.
class JournalTail {
 public:
  JournalTail(Position position, std::filesystem::path scratch)
      : position_(std::move(position)), scratch_(std::move(scratch)) {}

  // The anchor's logs and the catalog's, each from where the last call left it. It blocks.
  void read(PoolReader& pool, const Anchor& anchor);

  // Whether its records lead from the catalog's last to the newest that was found, and as far as the anchor says.
  // If not, its records are those that lead on from the catalog's last, as far as they go.
  bool is_whole() const { return is_whole_; }
  size_t size() const { return chain_.size(); }
  void keep_first(size_t count);
  std::optional<JournalRecord> next();

 private:
  struct Entry {
    uint64_t number = 0;
    RecordId parent;
    uint64_t offset = 0;
    size_t bytes = 0;
  };

  void take(std::string_view records);
  void choose_chain(const Anchor& anchor);

  const Position position_;
  const std::filesystem::path scratch_;
  std::mutex mutex_;
  std::fstream file_;
  uint64_t file_bytes_ = 0;
  std::map<RecordId, Entry> entries_;
  std::map<ReservationId, uint64_t> read_to_;
  std::vector<const Entry*> chain_;
  size_t given_ = 0;
  bool is_whole_ = true;
};

// Why the pool's devices may hide records that were acknowledged. Empty if they meet every set of that strength.
std::string why_too_few(const PoolReader& pool, const Anchor& anchor, const Strength& strength);

uint64_t new_term(uint64_t after);
Restoration restoration_from(const PoolReader& pool, const std::vector<fabric::Address>& targets);

}  // namespace crowfly::gateway
