#include "gateway/catalog/memo.h"

#include <algorithm>
#include <utility>

#include "gateway/catalog/connection.h"

namespace crowfly::gateway::sql {

void Memo::turn(bool on) {
  if (is_on_ && !on) {
    settle();
    discard();
  }
  is_on_ = on;
}

void Memo::discard() {
  is_on_ = false;
  counts_ = {};
  settings_.clear();
}

void Memo::add(const char* text, uint64_t id, int64_t first, std::optional<int64_t> second) {
  if (!is_on_) return write({text, id, first, second});
  for (Tally& tally : counts_.tallies) {
    if (tally.text != text || tally.id != id) continue;
    tally.first += first;
    if (second) tally.second = tally.second.value_or(0) + *second;
    return;
  }
  counts_.tallies.push_back({text, id, first, second});
}

uint64_t Memo::advance(const char* text) {
  const auto counter = std::ranges::find(counts_.counters, text, &Counter::text);
  if (counter != counts_.counters.end()) return counter->stored + ++counter->ahead;
  const uint64_t next = db_.number(text, 1);
  if (is_on_) counts_.counters.push_back({text, next});
  return next;
}

void Memo::settle() {
  for (const Tally& tally : counts_.tallies) write(tally);
  counts_.tallies.clear();
  for (Counter& counter : counts_.counters) {
    if (counter.ahead > 0) db_.run(counter.text, counter.ahead);
    counter.stored += std::exchange(counter.ahead, 0);
  }
}

void Memo::write(const Tally& tally) {
  tally.second ? db_.run(tally.text, tally.first, *tally.second, tally.id) : db_.run(tally.text, tally.first, tally.id);
}

}  // namespace crowfly::gateway::sql
