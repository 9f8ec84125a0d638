#pragma once

// How requests name objects and versions, and what replies say of them. Faults are thrown as Error.

#include "gateway/api/call.h"
#include "gateway/catalog/objects/object_catalog.h"

namespace crowfly::gateway::api {

VersionId parse_version(std::string_view parameter, std::string_view text);
ObjectName object_named(const Call& call);  // With its versionId.
ObjectName copy_source_in(std::string_view header);

Future<Resolved> look_up(ObjectCatalog& catalog, ObjectName name);  // Without its layout.

// A listing's continuation token for what follows a key or prefix, and back.
std::string token_after(std::string_view last);
std::string parse_token(std::string_view parameter, std::string_view token);

void add_version(Fields& headers, std::optional<VersionId> version, const char* name = "x-amz-version-id");
void respond_with_version(Call& call, http::Response response, std::optional<VersionId> version);
void add_expiry(Fields& headers, const std::optional<Expiry>& expiry);
// For the reply to a write.
void add_stored(Fields& headers, const Stored& stored);

}  // namespace crowfly::gateway::api
