#include "gateway/catalog/records.h"

#include <openssl/rand.h>

#include <algorithm>

namespace crowfly::gateway {

WallTime wall_time() { return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()); }

layout::BlobId new_blob_id() {
  constexpr size_t kTimeBytes = 6;
  layout::BlobId id;
  if (RAND_bytes(reinterpret_cast<unsigned char*>(id.bytes.data()), id.bytes.size()) != 1) {
    throw std::runtime_error("OpenSSL has no random bytes to give");
  }
  const uint64_t now = wall_time().time_since_epoch().count();
  for (size_t i = 0; i < kTimeBytes; ++i) id.bytes[i] = static_cast<char>(now >> (8 * (kTimeBytes - 1 - i)));
  return id;
}

bool etag_is_in(const std::string& etag, const std::vector<std::string>& list) {
  return std::any_of(list.begin(), list.end(), [&](const std::string& one) { return one == etag || one == "*"; });
}

Error precondition_failed(const std::string& header) {
  return {Code::precondition_failed,
          "At least one of the pre-conditions you specified did not hold",
          {{"Condition", header}}};
}

Error pool_is_full(uint64_t bytes) {
  return {
      Code::insufficient_storage,
      "The pool is full: it has no room for " + std::to_string(bytes) +
          " more bytes. Add a --target, or delete objects, whose space is free one lease later. `crowfly admin status` "
          "shows where the space is: quarantined space is not reused, and free gaps of under 64 KiB take only objects "
          "that fit in one."};
}

}  // namespace crowfly::gateway
