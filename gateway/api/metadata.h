#pragma once

// The headers that an object is stored and served with: its attributes, tags and lock. Faults are thrown as Error.

#include "gateway/catalog/records.h"

namespace crowfly::gateway::api {

inline constexpr size_t kMaxObjectTags = 10;

std::string_view storage_class_in(const Fields& headers);
Metadata metadata_in(const Fields& headers);  // All three.

Fields attributes_in(const Fields& headers);
// With what a request's response-* parameters put in their place.
void add_attributes(Fields& headers, const Fields& attributes, const Fields& query);

Fields tags_in(const Fields& headers);
void check_tag(const std::string& key, const std::string& value);
Fields sorted_tags(Fields tags, size_t most);  // Throws if there are more, or if a key is repeated.

Lock lock_in(const Fields& headers);
void add_lock(Fields& headers, const Lock& lock);
const char* name_of_mode(RetentionMode mode);
std::optional<RetentionMode> mode_named(std::string_view name);
WallTime in_the_future(std::string_view name, WallTime until);  // Throws unless it is.

}  // namespace crowfly::gateway::api
