#include "sidecar/mount/tree/listings.h"

#include <algorithm>
#include <ranges>

#include "sidecar/mount/errors.h"

namespace crowfly::sidecar::mount {
namespace {

constexpr Instant kPageTime = 10min;

}  // namespace

Observation ListedFile::observation(Instant asked_at) const {
  const protocol::BatchEntry entry = (*page)[index];
  return {Observation::Kind::file, asked_at, {std::string(entry.etag), entry.size}, Time(entry.modified_at)};
}

std::optional<Observation> ListedFile::confirm(Instant since, const Call& call) const {
  const auto time = page->asked_at >= since ? page->asked_at : page->batch->confirmed_at(index, since, call.stop());
  return time && use() != Page::Use::outdated ? std::optional(observation(*time)) : std::nullopt;
}

Listings::Fetched Listings::fetch(const std::string& folder_key, const std::string& start_after,
                                  const std::string& token, const Call& call) {
  std::unique_lock lock(mutex_);
  const auto changed = changes_.emplace(changes_.end());
  lock.unlock();
  const Instant asked_at = now();
  client::OpenListing listed;
  try {
    listed = client::open_listing(bucket_.context, {.bucket = bucket_.name,
                                                    .prefix = folder_key,
                                                    .delimiter = "/",
                                                    .start_after = start_after,
                                                    .continuation_token = token,
                                                    .stop = call.stop()});
  } catch (...) {
    lock.lock();
    changes_.erase(changed);
    throw;
  }
  const auto page = std::make_shared<Page>(std::move(listed.batch), asked_at);
  lock.lock();
  if (page->size() > 0) keep(folder_key, page);
  for (const std::string& key : *changed) outdate_kept(key);
  changes_.erase(changed);
  // A folder hides the file of its name.
  for (const std::string& folder : listed.common_prefixes) {
    if (const auto hidden = locate(folder.substr(0, folder.size() - 1))) hidden->use() = Page::Use::outdated;
  }
  return {page, std::move(listed.common_prefixes), std::move(listed.next_continuation_token)};
}

void Listings::keep(const std::string& folder_key, const std::shared_ptr<Page>& page) {
  const Place place{folder_key, (*page)[page->size() - 1].key};
  auto other = pages_.lower_bound({folder_key, std::string((*page)[0].key)});
  while (other != pages_.end() && other->first.first == folder_key && (*other->second.page)[0].key <= place.second)
    other = drop(other);
  constexpr uint64_t kBytesBesides = 1024;
  constexpr uint64_t kBytesPerFile = 16;
  const uint64_t bytes = page->batch->contents().objects.bytes().capacity() + kBytesPerFile * page->size() +
                         4 * place.second.size() + kBytesBesides;
  pages_.emplace(place, Kept{page, bytes, turns_.insert(turns_.end(), place)});
  bytes_ += bytes;
  while (bytes_ > max_bytes_ && pages_.size() > 1) drop(pages_.find(turns_.front()));
}

Listings::Pages::iterator Listings::drop(Pages::iterator kept) {
  bytes_ -= kept->second.bytes;
  turns_.erase(kept->second.turn);
  return pages_.erase(kept);
}

std::optional<ListedFile> Listings::locate(const std::string& key) {
  const Place place{key.substr(0, key.rfind('/') + 1), key};
  const auto kept = pages_.lower_bound(place);
  if (kept == pages_.end() || kept->first.first != place.first) return std::nullopt;
  const Page& page = *kept->second.page;
  const auto indexes = std::views::iota(size_t{0}, page.size());
  const size_t index = *std::ranges::partition_point(indexes, [&](size_t at) { return page[at].key < key; });
  if (page[index].key != key) return std::nullopt;
  turns_.splice(turns_.end(), turns_, kept->second.turn);
  return ListedFile{kept->second.page, index};
}

std::optional<ListedFile> Listings::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  auto file = locate(key);
  return file && file->use() != Page::Use::outdated ? file : std::nullopt;
}

void Listings::outdate_kept(const std::string& key) {
  if (!key.ends_with('/')) {
    if (const auto file = locate(key)) file->use() = Page::Use::outdated;
    return;
  }
  auto kept = pages_.lower_bound({key, ""});
  while (kept != pages_.end() && kept->first.first.starts_with(key)) kept = drop(kept);
}

void Listings::outdate(const std::string& key) {
  const std::lock_guard lock(mutex_);
  outdate_kept(key);
  for (std::vector<std::string>& changed : changes_) changed.push_back(key);
}

void Listings::drop_old() {
  const std::lock_guard lock(mutex_);
  while (!turns_.empty()) {
    const auto oldest = pages_.find(turns_.front());
    if (now() - oldest->second.page->asked_at < kPageTime) return;
    drop(oldest);
  }
}

}  // namespace crowfly::sidecar::mount
