// Writes that carry x-amz-write-offset-bytes. Faults are thrown as Error.
#pragma once

#include "gateway/api/call.h"
#include "gateway/catalog/records.h"

namespace crowfly::gateway::api {

inline constexpr std::string_view kWriteOffsetHeader = "x-amz-write-offset-bytes";

// Nothing unless the headers have an offset. Its check wants a caller who could copy the object onto itself, and an
// object that is encrypted as the new bytes are: with `encryption`, and that customer's key. The call must outlive it.
std::optional<Append> append_in(Call& call, const std::string& key, const Fields& headers,
                                const std::pair<Encryption, std::string>& encryption);

// What an append's bytes should have, to go with those that are there now.
struct AppendRules {
  std::pair<Encryption, std::string> encryption;
  std::optional<layout::Algorithm> crc;
};
Task<AppendRules> append_rules(Call& call, std::string key, Fields headers);

// For the reply. Its checksum is not given, since a client would take that for the new bytes'.
void add_object_size(Fields& headers, uint64_t size);

}  // namespace crowfly::gateway::api
