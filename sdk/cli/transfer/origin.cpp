#include "sdk/cli/transfer/origin.h"

#include <fmt/core.h>

#include "layout/checksum.h"
#include "platform/text.h"

namespace crowfly::cli {
namespace {

std::string digest_of(const std::string& text) {
  return platform::to_hex(layout::checksum(layout::Algorithm::sha256, platform::bytes_of(text)).digest.substr(0, 16));
}

}  // namespace

Origin::Origin(const TransferSource& source, const Original& original)
    : identity_(source.identity_of(original.name)),
      version_(
          digest_of(fmt::format("{} {} {} {}", original.size, original.modified_ns, original.etag, original.name))),
      size_(original.size) {}

// With the size, since a program may put other bytes under the attributes that it read.
std::string Origin::owner(uint64_t size) const { return digest_of(fmt::format("{} {}", size, identity_)); }

std::string Origin::mark() const { return version_ + '.' + owner(size_); }

bool Origin::owns(const std::string& stored, uint64_t size) const {
  // The marks of 0.4.0 and earlier have only a version, so one that differs may be of any original.
  if (stored == version_) return size == size_;
  return stored.ends_with('.' + owner(size));
}

bool Origin::is_current(const std::string& stored, uint64_t size) const {
  return size == size_ && owns(stored, size) && stored.starts_with(version_);
}

}  // namespace crowfly::cli
