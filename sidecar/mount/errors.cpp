#include "sidecar/mount/errors.h"

#include <spdlog/spdlog.h>

#include <array>
#include <cerrno>

#include "crowfly/error.h"

namespace crowfly::sidecar::mount {

int errno_of(const std::exception& error) {
  static constexpr auto kByCode = std::to_array<std::pair<std::string_view, int>>({
      {"EntityTooLarge", EFBIG},
      {"ExpiredToken", EACCES},
      {"InsufficientStorage", ENOSPC},
      {"KeyTooLongError", ENAMETOOLONG},
      {"LayoutExpired", ESTALE},
      {"NoSuchBucket", ENOENT},
      {"NoSuchKey", ENOENT},
      {"NotImplemented", EOPNOTSUPP},
      {"PreconditionFailed", ESTALE},
      {"QuotaExceeded", EDQUOT},
  });
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->number();
  const auto* refusal = dynamic_cast<const Error*>(&error);
  if (refusal == nullptr) return EIO;
  for (const auto& [code, number] : kByCode) {
    if (refusal->code() == code) return number;
  }
  return refusal->http_status() == 403 ? EACCES : EIO;
}

void log_warning(std::string_view message) { spdlog::warn("mount: {}", message); }

}  // namespace crowfly::sidecar::mount
