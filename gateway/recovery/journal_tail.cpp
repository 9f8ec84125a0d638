#include "gateway/recovery/journal_tail.h"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/catalog/journal/stored_forms.h"
#include "platform/random.h"
#include "platform/text.h"

namespace crowfly::gateway {

void JournalTail::read(PoolReader& pool, const Anchor& anchor) {
  std::map<ReservationId, const JournalLog*> logs;
  for (const JournalLog& log : anchor.logs) logs[log.id] = &log;
  for (const JournalLog& log : position_.anchor.logs) logs[log.id] = &log;
  std::erase_if(logs, [](const auto& entry) { return entry.second->closed_at != 0; });
  for (const auto& [id, log] : logs) read_to_.try_emplace(id);
  pool.for_each([&](PoolReader::Device& device) {
    for (const auto& [id, log] : logs) {
      if (log->device != device.label.device) continue;
      uint64_t& block = read_to_.at(id);
      block = device.scan(*log, block, std::bind_front(&JournalTail::take, this)).end_block;
    }
  });
  choose_chain(anchor);
}

void JournalTail::take(std::string_view records) {
  for (const JournalRecord& record : decode_journal_records(records)) {
    const std::lock_guard lock(mutex_);
    if (record.id <= position_.last || entries_.contains(record.id)) continue;
    if (!file_.is_open()) {
      const std::filesystem::path path = scratch_ / platform::to_hex(platform::random_bytes(8));
      file_.open(path, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
      std::filesystem::remove(path);
    }
    const std::string stored = encode_journal_record(record);
    if (!file_.write(stored.data(), std::ssize(stored))) {
      throw std::system_error(errno, std::generic_category(),
                              "cannot keep the journal's records in " + scratch_.string());
    }
    entries_[record.id] = {record.number, record.parent, file_bytes_, stored.size()};
    file_bytes_ += stored.size();
  }
}

// Of two records with one parent, the later was made because the earlier was not committed.
void JournalTail::choose_chain(const Anchor& anchor) {
  std::map<RecordId, RecordId> child_of;
  for (const auto& [id, entry] : entries_) child_of[entry.parent] = id;
  chain_.clear();
  RecordId last = position_.last;
  uint64_t number = position_.number;
  for (auto child = child_of.find(last); child != child_of.end(); child = child_of.find(last)) {
    const Entry& entry = entries_.at(child->second);
    if (entry.number != number + 1) break;
    chain_.push_back(&entry);
    last = child->second;
    ++number;
  }
  is_whole_ = (entries_.empty() || last == entries_.rbegin()->first) && number >= anchor.journalled_to;
}

void JournalTail::keep_first(size_t count) { chain_.resize(std::min(chain_.size(), count)); }

std::optional<JournalRecord> JournalTail::next() {
  if (given_ == chain_.size()) return std::nullopt;
  const Entry& entry = *chain_[given_++];
  std::string stored(entry.bytes, '\0');
  if (!file_.seekg(static_cast<std::streamoff>(entry.offset)).read(stored.data(), std::ssize(stored))) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot keep the journal's records in " + scratch_.string());
  }
  return std::move(decode_journal_records(stored).at(0));
}

std::string why_too_few(const PoolReader& pool, const Anchor& anchor, const Strength& strength) {
  if (anchor.meet_all(pool.ids(), strength)) return "";
  std::vector<uint32_t> absent;
  for (const Anchor::Device& device : anchor.devices) {
    if (device.takes_logs && !pool.devices().contains(device.id)) absent.push_back(number(device.id));
  }
  return fmt::format("the journal's last records may be on device{} {}, which cannot be read{}",
                     absent.size() == 1 ? "" : "s", fmt::join(absent, ", "),
                     pool.failures().empty() ? "" : " (" + pool.failures().front() + ")");
}

// It follows the clock where it can, so that it is likely to pass that of a failed start whose devices are now down.
// The random bits tell apart two gateways that start at once.
uint64_t new_term(uint64_t after) {
  constexpr int kRandomBits = 24;
  const int64_t ticks = wall_time().time_since_epoch() / std::chrono::milliseconds(20);
  uint64_t term = std::max<uint64_t>((after >> kRandomBits) + 1, std::clamp<int64_t>(ticks, 0, int64_t{1} << 38));
  for (const char byte : platform::random_bytes(kRandomBits / 8)) term = term << 8 | static_cast<uint8_t>(byte);
  return term;
}

Restoration restoration_from(const PoolReader& pool, const std::vector<fabric::Address>& targets) {
  // A file's writers all ended with the gateway that had its lock.
  const auto is_remote = [](const fabric::Address& address) { return address.transport != fabric::Transport::block; };
  const bool has_remote = std::ranges::any_of(
      pool.devices(), [&](const auto& entry) { return is_remote(fabric::Address::parse(entry.second.target.url())); });
  return {pool.highest_epoch(), pool.ids(), has_remote || std::ranges::any_of(targets, is_remote)};
}

}  // namespace crowfly::gateway
