#pragma once

// A stream that is encrypted, and cannot be altered or cut short unnoticed. docs/reference/formats.md has its form.

#include <cstdint>
#include <iosfwd>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "gateway/recovery/master_key.h"

namespace crowfly::gateway {

inline constexpr std::string_view kSealMagic = "CROWSEAL";

// The message goes on from the name of what was being opened.
class BrokenSeal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Sealer {
 public:
  Sealer(const MasterKey& master, std::istream& plain, uint64_t plain_bytes);

  uint64_t size() const { return size_; }
  void read(std::span<std::byte> buffer);  // Fills it. Requires that so many bytes are left.

 private:
  std::istream& plain_;
  uint64_t plain_left_;
  uint64_t size_;
  std::string key_;
  uint64_t records_ = 0;
  std::string record_;
  std::string_view unread_;
};

// What it has written counts only once finish() returns. Both calls throw BrokenSeal.
class Unsealer {
 public:
  Unsealer(const MasterKey& master, std::ostream& plain) : master_(master), plain_(plain) {}

  void write(std::string_view bytes);
  void finish();

 private:
  void open_header();
  void open_record();

  const MasterKey& master_;
  std::ostream& plain_;
  std::string key_;
  uint64_t records_ = 0;
  std::string pending_;
};

// The one that sealed a stream which starts so. Throws BrokenSeal.
const MasterKey& key_of(std::string_view sealed, const std::vector<MasterKey>& keys);

std::string seal(const MasterKey& master, const std::string& plain);
std::string unseal(const MasterKey& master, std::string_view sealed);

}  // namespace crowfly::gateway
