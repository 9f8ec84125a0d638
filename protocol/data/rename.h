#pragma once

// The messages that rename many objects at once. docs/reference/protocol.md says what each means.

#include <map>
#include <string>
#include <vector>

#include "protocol/codec.h"

namespace crowfly::protocol {

inline constexpr size_t kMaxRenames = 1'000;

// POST rename.
struct RenameRequest {
  struct Rename {
    std::string source;
    std::string key;
    std::map<std::string, std::string> headers;  // The conditions that a RenameObject would carry.
  };

  std::string bucket;
  std::vector<Rename> renames;
  std::string token;  // With it, the request is safe to retry.
};
struct RenameReply {
  struct Object {
    std::string etag;        // With its quotes.
    std::string version_id;  // These two are empty unless the bucket has versions.
    std::string source_version_id;
  };

  std::vector<Object> objects;
};

}  // namespace crowfly::protocol
