#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace crowfly::gateway {

using Fields = std::vector<std::pair<std::string, std::string>>;

// Why a request is refused. s3/errors.cpp has the status and the name on the wire for each.
enum class Code {
  access_denied,
  authorization_header_malformed,
  authorization_query_parameters_error,
  bad_digest,
  bad_request,
  bucket_already_owned_by_you,
  bucket_not_empty,
  content_sha256_mismatch,
  entity_too_large,
  entity_too_small,
  header_section_too_large,
  incomplete_body,
  insufficient_storage,
  internal_error,
  invalid_access_key_id,
  invalid_argument,
  invalid_bucket_name,
  invalid_digest,
  invalid_layout,
  invalid_part,
  invalid_part_number,
  invalid_part_order,
  invalid_range,
  invalid_request,
  invalid_token,
  invalid_uri,
  key_too_long,
  layout_expired,
  malformed_json,
  malformed_trailer,
  malformed_xml,
  max_message_length_exceeded,
  metadata_too_large,
  method_not_allowed,
  missing_content_length,
  no_such_bucket,
  no_such_key,
  no_such_upload,
  not_implemented,
  outcome_unknown,
  precondition_failed,
  request_time_too_skewed,
  request_timeout,
  reservation_ended,
  service_unavailable,
  signature_does_not_match,
  slow_down,
};

class Error : public std::runtime_error {
 public:
  // `details` become further elements of the error's XML.
  Error(Code code, const std::string& message, Fields details = {})
      : std::runtime_error(message), code_(code), details_(std::move(details)) {}

  Code code() const { return code_; }
  const Fields& details() const { return details_; }

 private:
  Code code_;
  Fields details_;
};

}  // namespace crowfly::gateway
