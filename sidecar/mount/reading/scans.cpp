#include "sidecar/mount/reading/scans.h"

#include <algorithm>

namespace crowfly::sidecar::mount {
namespace {

constexpr unsigned kOpensBeforeScan = 8;
constexpr unsigned kLeastAscending = 6;
constexpr Instant kMaxPause = 250ms;
constexpr Instant kConfirmedTime = 250ms;
constexpr Instant kIdleSlotTime = 2s;
constexpr uint64_t kScanAheadBytes = 4 << 20;
constexpr size_t kMaxFilesAhead = 256;
constexpr uint64_t kMaxUnorderedBytes = 8 << 20;
constexpr size_t kBlocksLeftByScans = 4;

uint64_t room_for(uint64_t bytes) { return layout::round_up(bytes, 4096); }

// Otherwise the scan takes strides, and most of what followed the file would be read in vain.
bool follows_opened(const ListedFile& file) {
  constexpr size_t kMaxStride = 3;
  const auto end = file.page->uses.begin() + file.index;
  return file.index == 0 || std::find(end - std::min(file.index, kMaxStride), end, Page::Use::opened) != end;
}

}  // namespace

bool Scans::is_scanning(pid_t thread) {
  if (thread == 0) return false;
  const std::lock_guard lock(mutex_);
  const auto run = runs_.find(thread);
  return run != runs_.end() && run->second.opens > kOpensBeforeScan && now() - run->second.opened_at < kMaxPause;
}

void Scans::end(pid_t thread) {
  const std::lock_guard lock(mutex_);
  runs_.erase(thread);
}

// The result has the key of the open before.
Scans::Run Scans::note_open(const std::string& key, pid_t thread) {
  const std::lock_guard lock(mutex_);
  Run& run = runs_[thread];
  if (now() - run.opened_at > kMaxPause || key == run.key) run = {};
  run.opened_at = now();
  if (++run.opens == kOpensBeforeScan + 1) run.began_at = run.opened_at;
  run.ascending = key > run.key ? run.ascending + 1 : 0;
  const size_t folder_bytes = key.rfind('/') + 1;
  if (run.key.rfind('/') + 1 != folder_bytes || !run.key.starts_with(key.substr(0, folder_bytes)))
    run.has_listed_in_vain = false;
  Run before = run;
  run.key = key;
  return before;
}

// A large folder's first pages are gone by the time that it has been listed to its end.
std::optional<ListedFile> Scans::list_from(const Run& before, const std::string& key, Call& call) {
  if (before.ascending < kLeastAscending || before.has_listed_in_vain) return std::nullopt;
  const auto fetched = listings_.fetch(key.substr(0, key.rfind('/') + 1), before.key, "", call);
  auto file = listings_.find(key);
  // The thread takes strides, or the files were made after the listing.
  if (!file || file->index > fetched.page->size() / 10) {
    const std::lock_guard lock(mutex_);
    runs_[call.thread()].has_listed_in_vain = true;
  }
  return file;
}

// In the listing's order it keeps a few blocks ahead. In any other, it reads the rest of a page if that is little.
std::vector<std::shared_ptr<Fetch>> Scans::plan(const ListedFile& file, bool is_in_order) {
  const Page& page = *file.page;
  const size_t first = is_in_order ? file.index + 1 : 0;
  const size_t end = is_in_order ? std::min(page.size(), first + kMaxFilesAhead) : page.size();
  std::vector<std::pair<size_t, uint64_t>> wanted;
  uint64_t bytes = 0;
  size_t ready = 0;
  for (size_t index = first; index < end && !(is_in_order && bytes >= kScanAheadBytes); ++index) {
    if (page.uses[index] != Page::Use::unopened) continue;
    const protocol::BatchEntry entry = page[index];
    if (entry.size == 0 || entry.size > kMaxScannedBytes || entry.pieces.empty()) continue;
    bytes += room_for(entry.size);
    if (bytes > kMaxUnorderedBytes) return {};
    if (const auto slot = slots_.find({&page, index}); slot != slots_.end()) {
      slot->second.wanted_at = now();
      ++ready;
    } else {
      wanted.emplace_back(index, entry.size);
    }
  }
  // It waits until there are enough for a batch.
  if (is_in_order && 2 * wanted.size() < ready) return {};

  std::vector<std::shared_ptr<Fetch>> fetches;
  for (auto next = wanted.begin(); next != wanted.end();) {
    Block block = pool_.take(kBlocksLeftByScans);
    if (!block) break;
    std::vector<ObjectRead> reads;
    for (size_t used = 0; next != wanted.end() && used + next->second <= kBlockBytes; used += room_for(next++->second))
      reads.push_back({next->first, {block.get() + used, next->second}});
    const std::byte* start = block.get();
    const auto begin = [batch = page.batch, reads](std::byte*, const std::stop_token& stop) {
      return client::read_objects(batch, reads, stop);
    };
    fetches.push_back(std::make_shared<Fetch>(std::move(block), begin));
    for (const ObjectRead& read : reads)
      slots_[{&page, read.index}] = {file.page, fetches.back(), static_cast<size_t>(read.buffer.data() - start), now()};
  }
  return fetches;
}

std::optional<Scans::Found> Scans::open(const std::string& key, Call& call) {
  std::optional<ListedFile> file = listings_.find(key);
  if (file && file->use() != Page::Use::unopened) return std::nullopt;
  const Run before = note_open(key, call.thread());
  const bool is_scan = before.opens > kOpensBeforeScan;
  if (!file && is_scan) file = list_from(before, key, call);
  Page::Use unopened = Page::Use::unopened;
  if (!file || !file->use().compare_exchange_strong(unopened, Page::Use::opened) || !is_scan) return std::nullopt;

  // Callers that the sidecar cannot see all have the same id, so this may be some other process's only open.
  const Instant since = call.thread() == 0 ? now() : std::max(before.began_at, now() - kConfirmedTime);
  const auto seen = file->confirm(since, call);
  // Without a layout, only a request shows that the key may read it.
  if (!seen || (*file->page)[file->index].pieces.empty()) return std::nullopt;
  Found found{*seen, file->page->batch->open(file->index, call.stop())};
  std::unique_lock lock(mutex_);
  if (const auto slot = slots_.extract({file->page.get(), file->index})) {
    found.fetch = slot.mapped().fetch;
    found.offset = slot.mapped().offset;
  }
  const auto fetches = plan(*file, before.ascending >= kLeastAscending && follows_opened(*file));
  lock.unlock();
  for (const auto& fetch : fetches) fetch->start(call);
  return found;
}

void Scans::drop_idle() {
  decltype(slots_) ended_unlocked;
  const std::lock_guard lock(mutex_);
  std::erase_if(runs_, [](const auto& run) { return now() - run.second.opened_at > kMaxPause; });
  for (auto slot = slots_.begin(); slot != slots_.end();) {
    const auto current = slot++;
    if (now() - current->second.wanted_at > kIdleSlotTime) ended_unlocked.insert(slots_.extract(current));
  }
}

}  // namespace crowfly::sidecar::mount
