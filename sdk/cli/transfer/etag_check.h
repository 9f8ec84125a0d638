#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "layout/checksum.h"

namespace crowfly::cli {

// Works out an object's ETag from its bytes, as S3 does: their MD5, or the MD5 of their parts' MD5s.
class EtagCheck {
 public:
  // A part's length, by its number. Nothing if the server will not say.
  using PartBytes = std::function<std::optional<uint64_t>(unsigned part)>;

  EtagCheck(std::string etag, uint64_t size, PartBytes part_bytes);

  void update(std::span<const std::byte> bytes);
  // Nothing if the ETag has another shape, or its parts are not known. At most once.
  std::optional<bool> matches();

 private:
  void end_part();

  std::string digest_;  // In hex. Empty once it is known that there is no telling.
  unsigned parts_ = 0;  // 0 if it was not uploaded in parts.
  PartBytes part_bytes_;
  unsigned parts_begun_ = 0;
  uint64_t left_in_part_ = 0;
  uint64_t left_after_part_;
  layout::Hasher part_{layout::Algorithm::md5};
  layout::Hasher of_parts_{layout::Algorithm::md5};
};

}  // namespace crowfly::cli
