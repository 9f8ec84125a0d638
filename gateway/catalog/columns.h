#pragma once

// The forms of the catalog's composite columns (docs/reference/formats.md).

#include <optional>
#include <string>
#include <string_view>

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

std::string encode_fields(const Fields& fields);
Fields decode_fields(std::string_view stored);

// From the start of an object's encoded attributes, of which it needs 40 bytes.
std::string_view decode_storage_class(std::string_view attributes);

std::string encode_lock(const Lock& lock);
Lock decode_lock(std::string_view stored);

std::string encode_default_retention(const std::optional<DefaultRetention>& retention);
std::optional<DefaultRetention> decode_default_retention(std::string_view stored);

std::string encode_lifecycle(const LifecycleRules& rules);
LifecycleRules decode_lifecycle(std::string_view stored);

std::string encode_checksum(const std::optional<ObjectChecksum>& checksum);
std::optional<ObjectChecksum> decode_checksum(std::string_view stored);

std::string encode_encryption(const Encryption& encryption);
Encryption decode_encryption(std::string_view stored);

std::string encode_paths(const std::vector<std::string>& paths);
std::vector<std::string> decode_paths(std::string_view stored);

std::string encode_scheme(const layout::Scheme& scheme);
layout::Scheme decode_scheme(std::string_view stored);

}  // namespace crowfly::gateway
