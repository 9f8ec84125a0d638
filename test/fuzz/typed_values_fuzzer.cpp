// Sizes, durations, key files and mounts, as people type them.

#include <optional>
#include <stdexcept>

#include "platform/quantities.h"
#include "platform/text.h"
#include "sdk/cli/key_file.h"
#include "sidecar/mount/mount.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

template <class Parse>
auto accepted(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

}  // namespace

bool run(std::string_view bytes) {
  const Fenced text(bytes);
  const auto size = accepted([&] { return platform::parse_size(text.view()); });
  const auto time = accepted([&] { return platform::parse_duration(text.view()); });
  const auto file = accepted([&] { return cli::KeyFile::parse("key", std::string(bytes)); });
  if (size) require(platform::parse_size(std::to_string(*size) + " B") == *size, "a size round trips");
  if (time) require(platform::parse_duration(std::to_string(time->count()) + "us") == *time, "a duration round trips");
  if (size && time) require(*size == 0 || platform::lower_case(bytes).find('m') != std::string::npos, "only m is both");
  if (bytes.size() == 32) require(file && file->key == bytes, "any 32 bytes can read what they encrypted");
  if (file) {
    require(file->key.size() == 32, "a key has 32 bytes");
    for (const std::string& spelt : {platform::to_hex(file->key), platform::to_base64(file->key)}) {
      const cli::KeyFile again = cli::KeyFile::parse("key", spelt + "\r\n");
      require(again.key == file->key && again.objection.empty(), "a key round trips");
    }
  }
  const auto point = accepted([&] { return sidecar::mount::MountPoint::parse(text.view()); });
  if (point) {
    require(!point->bucket.empty() && !point->folder.empty(), "a mount has a bucket and a folder");
    require(point->prefix.empty() || point->prefix.ends_with('/'), "a prefix is a folder's");
    require(bytes.ends_with('=' + point->folder.string()), "the folder is as it was typed");
    const std::string_view place = bytes.substr(0, bytes.size() - point->folder.string().size() - 1);
    require(point->url() == place || point->url() == std::string(place) + '/', "and so is the rest, but for a slash");
  }
  return size || time || file || point;
}

Strings seeds() {
  return {"1.5GiB",
          "4096",
          "1h30m",
          "0.25 s",
          "s3://models=mnt",
          "s3://runs/date=2026-01-01=/mnt/a=b",
          std::string(64, 'a') + '\n',
          std::string(42, '_') + 'A',
          std::string(31, 'k') + '\n'};
}

Strings dictionary() {
  return {"KiB", "EB", "0x", "min", "ms", "weeks", "s3://", "=/", "18446744073709551615", "\xEF\xBB\xBF", "\r\n"};
}

}  // namespace crowfly::fuzz
