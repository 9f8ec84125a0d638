#include "sidecar/mount/names.h"

#include <cerrno>

#include "platform/text.h"
#include "sidecar/mount/errors.h"
#include "sidecar/mount/mount.h"

namespace crowfly::sidecar::mount {

bool is_file_name(std::string_view part) {
  return !part.empty() && part != "." && part != ".." && part.size() <= kMaxNameBytes &&
         part.find('\0') == std::string_view::npos;
}

void check_key(std::string_view key) {
  if (key.size() > kMaxKeyBytes) throw Failure(ENAMETOOLONG);
  if (!platform::is_text(key)) throw Failure(EILSEQ);
}

MountPoint MountPoint::parse(std::string_view text) {
  constexpr std::string_view kScheme = "s3://";
  // Both sides may hold an equals sign, as in date=2026-01-01.
  const size_t equals = text.find("=/") != std::string_view::npos ? text.find("=/") : text.rfind('=');
  if (!text.starts_with(kScheme) || equals == std::string_view::npos || equals + 1 == text.size() ||
      text.find_first_of("/=", kScheme.size()) == kScheme.size()) {
    throw std::invalid_argument("give s3://BUCKET=FOLDER or s3://BUCKET/PREFIX=FOLDER");
  }
  const std::string_view place = text.substr(kScheme.size(), equals - kScheme.size());
  const size_t slash = std::min(place.find('/'), place.size());
  MountPoint point{std::string(place.substr(0, slash)), std::string(place.substr(std::min(slash + 1, place.size()))),
                   text.substr(equals + 1)};
  if (!point.prefix.empty() && !point.prefix.ends_with('/')) point.prefix += '/';
  if (point.prefix.size() >= kMaxKeyBytes || !platform::is_text(point.prefix))
    throw std::invalid_argument("give a prefix of UTF-8 that is shorter than 1,024 bytes");
  return point;
}

}  // namespace crowfly::sidecar::mount
