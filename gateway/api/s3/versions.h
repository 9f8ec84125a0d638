#pragma once

// Version ids in requests, and what replies say of the version that they are about. Faults are thrown as Error.

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

VersionId parse_version(std::string_view parameter, std::string_view text);
ObjectName object_named(const Call& call);  // With its versionId.

void add_version(Fields& headers, std::optional<VersionId> version, const char* name = "x-amz-version-id");
void add_expiry(Fields& headers, const std::optional<Expiry>& expiry);
// For the reply to a write.
void add_stored(Fields& headers, const Stored& stored);

}  // namespace crowfly::gateway::api
