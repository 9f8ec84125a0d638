#include "gateway/catalog/memo.h"

#include "gateway/catalog/connection.h"

namespace crowfly::gateway::sql {

void Memo::turn(bool on) {
  if (is_on_ && !on) {
    for (const Tally& tally : counts_) write(tally);
    discard();
  }
  is_on_ = on;
}

void Memo::discard() {
  is_on_ = false;
  counts_.clear();
  settings_.clear();
}

bool Memo::may_keep() const { return is_on_ && !db_.is_rehearsing(); }

void Memo::add(const char* text, std::optional<uint64_t> id, int64_t first, std::optional<int64_t> second) {
  if (!is_on_) return write({text, id, first, second});
  for (Tally& tally : counts_) {
    if (tally.text != text || tally.id != id) continue;
    tally.first += first;
    if (second) tally.second = tally.second.value_or(0) + *second;
    return;
  }
  counts_.push_back({text, id, first, second});
}

int64_t Memo::unsettled(const char* text, std::optional<uint64_t> id) const {
  for (const Tally& tally : counts_) {
    if (tally.text == text && tally.id == id) return tally.first;
  }
  return 0;
}

void Memo::settle(const char* text) {
  for (const Tally& tally : counts_) {
    if (tally.text == text) write(tally);
  }
  std::erase_if(counts_, [text](const Tally& tally) { return tally.text == text; });
}

void Memo::write(const Tally& tally) {
  if (!tally.id) return db_.run(tally.text, tally.first);
  tally.second ? db_.run(tally.text, tally.first, *tally.second, *tally.id)
               : db_.run(tally.text, tally.first, *tally.id);
}

}  // namespace crowfly::gateway::sql
