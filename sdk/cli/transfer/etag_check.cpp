#include "sdk/cli/transfer/etag_check.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "platform/text.h"

namespace crowfly::cli {

EtagCheck::EtagCheck(std::string etag, uint64_t size, PartBytes part_bytes)
    : part_bytes_(std::move(part_bytes)), left_after_part_(size) {
  constexpr size_t kDigits = 32;
  std::erase(etag, '"');
  const auto digest = platform::from_hex(etag.substr(0, kDigits));
  if (etag.size() < kDigits || !digest) return;
  if (etag.size() > kDigits) {
    const char* end = etag.data() + etag.size();
    if (etag[kDigits] != '-' || std::from_chars(&etag[kDigits + 1], end, parts_).ptr != end || parts_ == 0) return;
  }
  digest_ = platform::to_hex(*digest);
}

void EtagCheck::update(std::span<const std::byte> bytes) {
  while (!bytes.empty() && !digest_.empty()) {
    if (left_in_part_ == 0) {
      if (parts_begun_ > 0) end_part();
      const bool is_last = ++parts_begun_ >= parts_;
      left_in_part_ = is_last ? left_after_part_ : part_bytes_(parts_begun_).value_or(0);
      // A server that ignores the part's number gives the whole object's length.
      if (left_in_part_ == 0 || (!is_last && left_in_part_ >= left_after_part_)) return digest_.clear();
      left_after_part_ -= left_in_part_;
    }
    const auto some = bytes.first(std::min<uint64_t>(bytes.size(), left_in_part_));
    part_.update(some);
    left_in_part_ -= some.size();
    bytes = bytes.subspan(some.size());
  }
}

void EtagCheck::end_part() {
  const layout::Checksum part = std::exchange(part_, layout::Hasher(layout::Algorithm::md5)).finish();
  of_parts_.update(platform::bytes_of(part.digest));
}

std::optional<bool> EtagCheck::matches() {
  if (digest_.empty() || std::max(parts_begun_, 1U) < parts_) return std::nullopt;
  if (parts_ > 0) end_part();
  return platform::to_hex((parts_ > 0 ? of_parts_ : part_).finish().digest) == digest_;
}

}  // namespace crowfly::cli
