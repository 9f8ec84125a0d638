#pragma once

// POST check-put: how the gateway would take a PUT that somebody else has signed. docs/reference/protocol.md has more.

#include <map>
#include <string>

#include "protocol/codec.h"

namespace crowfly::protocol {

struct CheckPutRequest {
  std::string target;  // As sent.
  std::map<std::string, std::string> headers;
};

struct CheckPutReply {
  std::string bucket;
  std::string key;
  std::string upload_id;  // With part_number, for a part.
  uint32_t part_number = 0;
  std::string checksum_algorithm;                    // That the part's upload requires, if any.
  std::map<std::string, std::string> headers;        // Those that count, with any that came in the query.
  std::map<std::string, std::string> reply_headers;  // For whatever the reply to the PUT turns out to be.
};

}  // namespace crowfly::protocol
