#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

// The answers to recent lookups, each good until the catalog next commits anything: every node of a job asks for the
// same weights at once. Any thread may use it.
class RecentLookups {
 public:
  struct Question {
    ObjectName name;
    Selection selection;
    bool with_layout = false;

    bool operator==(const Question&) const = default;
  };

  // `era` is Database::era(), from before the answer was looked up.
  std::optional<Resolved> find(const Question& question, uint64_t era);
  void add(const Question& question, uint64_t era, const Resolved& answer);

 private:
  struct Entry {
    Question question;
    Resolved answer;
  };
  struct Slot {
    std::mutex mutex;
    size_t hash = 0;
    uint64_t era = 0;
    std::shared_ptr<const Entry> entry;
  };

  std::array<Slot, 512> slots_;
};

}  // namespace crowfly::gateway
