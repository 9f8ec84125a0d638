#include "sidecar/cache/page_pool.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "layout/layout.h"

namespace crowfly::sidecar {
namespace {

constexpr uint64_t kPageBytes = layout::kBlockBytes;

}  // namespace

PagePool::PagePool(uint64_t bytes) : memory_(bytes / kPageBytes * kPageBytes) {}

uint64_t PagePool::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return touched_bytes_ - (free_.size() + retired_pages_) * kPageBytes;
}

bool PagePool::take(std::span<Page> pages) {
  const std::lock_guard lock(mutex_);
  const uint64_t untouched_bytes = capacity_bytes() - std::min(touched_bytes_, capacity_bytes());
  if (free_.size() + untouched_bytes / kPageBytes < pages.size()) return false;
  for (Page& page : pages) {
    if (free_.empty()) free_.push_back(std::exchange(touched_bytes_, touched_bytes_ + kPageBytes) / kPageBytes);
    page = free_.back();
    free_.pop_back();
  }
  return true;
}

void PagePool::give_back(std::span<const Page> pages) {
  const std::lock_guard lock(mutex_);
  for (auto page = pages.rbegin(); page != pages.rend(); ++page) {
    if (keeps({&*page, 1})) {
      free_.push_back(*page);
    } else {
      ++retired_pages_;
    }
  }
  release_tail();
}

bool PagePool::keeps(std::span<const Page> pages) const {
  return std::ranges::all_of(pages, [this](Page page) { return page * kPageBytes < capacity_bytes(); });
}

bool PagePool::shrink(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes = layout::round_up(bytes, kPageBytes);
  if (capacity_bytes() < bytes + memory_.bytes().size() / 2) return false;
  capacity_bytes_ -= bytes;
  retired_pages_ += std::erase_if(free_, [this](const Page& page) { return !keeps({&page, 1}); });
  release_tail();
  return true;
}

void PagePool::release_tail() {
  if (retired_pages_ == 0 || touched_bytes_ != capacity_bytes() + retired_pages_ * kPageBytes) return;
  madvise(&memory_.bytes()[capacity_bytes()], retired_pages_ * kPageBytes, MADV_DONTNEED);
  touched_bytes_ = capacity_bytes();
  retired_pages_ = 0;
}

void PagePool::write(std::span<const Page> pages, std::span<const std::byte> bytes) const {
  const auto page_at = [this](Page page) { return &memory_.bytes()[page * kPageBytes]; };
#ifdef __x86_64__
  // Non-temporal stores, since these bytes are not wanted soon, and would push out of the CPU's caches those that are.
  const auto* from = reinterpret_cast<const __m128i*>(bytes.data());
  for (const Page page : pages) {
    auto* to = reinterpret_cast<__m128i*>(page_at(page));
    for (size_t left = kPageBytes / sizeof *to; left > 0; --left) _mm_stream_si128(to++, _mm_loadu_si128(from++));
  }
  _mm_sfence();
#else
  for (size_t index = 0; index < pages.size(); ++index)
    std::memcpy(page_at(pages[index]), &bytes[index * kPageBytes], kPageBytes);
#endif
}

void PagePool::read(std::span<const Page> pages, std::span<std::byte> into) const {
  for (size_t index = 0; index < pages.size(); ++index)
    std::memcpy(&into[index * kPageBytes], &memory_.bytes()[pages[index] * kPageBytes], kPageBytes);
}

}  // namespace crowfly::sidecar
