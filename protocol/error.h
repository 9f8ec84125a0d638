#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace crowfly::protocol {

using Fields = std::vector<std::pair<std::string, std::string>>;

// The first with that name.
inline std::optional<std::string_view> find(const Fields& fields, std::string_view name) {
  for (const auto& field : fields) {
    if (field.first == name) return field.second;
  }
  return std::nullopt;
}

// Why a request is refused. gateway/api/errors.cpp has the status and the name on the wire for each.
enum class Code {
  access_control_list_not_supported,
  access_denied,
  access_forbidden,
  authorization_header_malformed,
  authorization_query_parameters_error,
  bad_digest,
  bad_request,
  bucket_already_exists,
  bucket_already_owned_by_you,
  bucket_not_empty,
  content_sha256_mismatch,
  delete_conflict,
  encryption_configuration_not_found,
  entity_already_exists,
  entity_too_large,
  entity_too_small,
  header_section_too_large,
  illegal_versioning_configuration,
  incomplete_body,
  insufficient_storage,
  internal_error,
  invalid_access_key_id,
  invalid_argument,
  invalid_bucket_acl_with_object_ownership,
  invalid_bucket_name,
  invalid_bucket_state,
  invalid_digest,
  invalid_encryption_algorithm,
  invalid_layout,
  invalid_part,
  invalid_part_order,
  invalid_policy_document,
  invalid_range,
  invalid_request,
  invalid_retention_period,
  invalid_tag,
  invalid_token,
  invalid_uri,
  key_too_long,
  layout_expired,
  malformed_acl,
  malformed_json,
  malformed_policy,
  malformed_post_request,
  malformed_trailer,
  malformed_xml,
  max_message_length_exceeded,
  max_post_pre_data_length_exceeded,
  metadata_too_large,
  method_not_allowed,
  missing_content_length,
  no_such_bucket,
  no_such_bucket_policy,
  no_such_cors_configuration,
  no_such_entity,
  no_such_key,
  no_such_lifecycle_configuration,
  no_such_object_lock_configuration,
  no_such_public_access_block_configuration,
  no_such_tag_set,
  no_such_upload,
  no_such_version,
  no_such_website_configuration,
  not_implemented,
  object_lock_configuration_not_found,
  outcome_unknown,
  ownership_controls_not_found,
  precondition_failed,
  quota_exceeded,
  replication_configuration_not_found,
  request_time_too_skewed,
  request_timeout,
  reservation_ended,
  service_unavailable,
  signature_does_not_match,
  slow_down,
  too_many_buckets,
};

class Error : public std::runtime_error {
 public:
  // `details` become further elements of the error's XML.
  Error(Code code, const std::string& message, Fields details = {})
      : std::runtime_error(message), code_(code), details_(std::move(details)) {}

  Code code() const { return code_; }
  const Fields& details() const { return details_; }
  const Fields& headers() const { return headers_; }  // For the response.

  Error with_headers(Fields headers) && {
    headers_ = std::move(headers);
    return std::move(*this);
  }

 private:
  Code code_;
  Fields details_;
  Fields headers_;
};

}  // namespace crowfly::protocol
