#pragma once

// The headers that an object is stored and served with.

#include "gateway/catalog/records.h"

namespace crowfly::gateway::api {

// Picks them from a request's. Throws Error.
Fields attributes_in(const Fields& headers);
Metadata metadata_in(const Fields& headers);  // With the tags and the lock too.

// With what a request's response-* parameters put in their place. Throws Error.
void add_attributes(Fields& headers, const Fields& attributes, const Fields& query);

}  // namespace crowfly::gateway::api
