#include "gateway/catalog/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <tuple>
#include <vector>

#include "sdk/fabric/block/device_file.h"

namespace crowfly::gateway {
namespace {

constexpr off_t kLogBytesKept = 32 << 20;

std::string log_of(const std::filesystem::path& database) { return database.string() + "-wal"; }

}  // namespace

void make_log_durable(const std::filesystem::path& database) {
  const std::string path = log_of(database);
  if (!std::filesystem::exists(path) || std::filesystem::is_empty(path)) return;
  const auto check = [&path](int code) {
    if (code != 0) throw std::system_error(code, std::generic_category(), "cannot write " + path);
  };
  const fabric::DeviceFile log(path);
  std::vector<std::byte> buffer(1 << 20);
  for (uint64_t offset = 0; offset < log.size_bytes(); offset += buffer.size()) {
    const auto piece = std::span(buffer).first(std::min<uint64_t>(buffer.size(), log.size_bytes() - offset));
    check(log.read(offset, piece));
    check(log.write(offset, piece));
  }
  check(log.sync());
}

void keep_room_for_the_log(const std::filesystem::path& database) {
  const int log = open(log_of(database).c_str(), O_WRONLY | O_CLOEXEC);
  if (log < 0) return;
  std::ignore = fallocate(log, FALLOC_FL_KEEP_SIZE, 0, kLogBytesKept);
  close(log);
}

}  // namespace crowfly::gateway
