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

struct WireCode {
  int status = 0;
  std::string_view name;

  auto operator<=>(const WireCode&) const = default;
};

// Why a request is refused, as S3's status and name for that.
struct Code : WireCode {
  constexpr Code(WireCode code) : WireCode(code) {}  // NOLINT(google-explicit-constructor)

  static constexpr WireCode access_control_list_not_supported{400, "AccessControlListNotSupported"};
  static constexpr WireCode access_denied{403, "AccessDenied"};
  static constexpr WireCode access_forbidden{403, "AccessForbidden"};
  static constexpr WireCode authorization_header_malformed{400, "AuthorizationHeaderMalformed"};
  static constexpr WireCode authorization_query_parameters_error{400, "AuthorizationQueryParametersError"};
  static constexpr WireCode bad_digest{400, "BadDigest"};
  static constexpr WireCode bad_request{400, "BadRequest"};
  static constexpr WireCode bucket_already_exists{409, "BucketAlreadyExists"};
  static constexpr WireCode bucket_already_owned_by_you{409, "BucketAlreadyOwnedByYou"};
  static constexpr WireCode bucket_not_empty{409, "BucketNotEmpty"};
  static constexpr WireCode content_sha256_mismatch{400, "XAmzContentSHA256Mismatch"};
  static constexpr WireCode delete_conflict{409, "DeleteConflict"};
  static constexpr WireCode encryption_configuration_not_found{404, "ServerSideEncryptionConfigurationNotFoundError"};
  static constexpr WireCode encryption_type_mismatch{400, "EncryptionTypeMismatch"};
  static constexpr WireCode entity_already_exists{409, "EntityAlreadyExists"};
  static constexpr WireCode entity_too_large{400, "EntityTooLarge"};
  static constexpr WireCode entity_too_small{400, "EntityTooSmall"};
  static constexpr WireCode expired_token{400, "ExpiredToken"};
  static constexpr WireCode header_section_too_large{400, "RequestHeaderSectionTooLarge"};
  static constexpr WireCode idempotency_parameter_mismatch{400, "IdempotencyParameterMismatch"};
  static constexpr WireCode illegal_versioning_configuration{400, "IllegalVersioningConfigurationException"};
  static constexpr WireCode incomplete_body{400, "IncompleteBody"};
  static constexpr WireCode insufficient_storage{507, "InsufficientStorage"};
  static constexpr WireCode internal_error{500, "InternalError"};
  static constexpr WireCode invalid_access_key_id{403, "InvalidAccessKeyId"};
  static constexpr WireCode invalid_action{400, "InvalidAction"};
  static constexpr WireCode invalid_argument{400, "InvalidArgument"};
  static constexpr WireCode invalid_bucket_acl_with_object_ownership{400, "InvalidBucketAclWithObjectOwnership"};
  static constexpr WireCode invalid_bucket_name{400, "InvalidBucketName"};
  static constexpr WireCode invalid_bucket_state{409, "InvalidBucketState"};
  static constexpr WireCode invalid_digest{400, "InvalidDigest"};
  static constexpr WireCode invalid_encryption_algorithm{400, "InvalidEncryptionAlgorithmError"};
  static constexpr WireCode invalid_layout{400, "InvalidLayout"};
  static constexpr WireCode invalid_part{400, "InvalidPart"};
  static constexpr WireCode invalid_part_order{400, "InvalidPartOrder"};
  static constexpr WireCode invalid_policy_document{400, "InvalidPolicyDocument"};
  static constexpr WireCode invalid_range{416, "InvalidRange"};
  static constexpr WireCode invalid_request{400, "InvalidRequest"};
  static constexpr WireCode invalid_retention_period{400, "InvalidRetentionPeriod"};
  static constexpr WireCode invalid_storage_class{400, "InvalidStorageClass"};
  static constexpr WireCode invalid_tag{400, "InvalidTag"};
  static constexpr WireCode invalid_token{400, "InvalidToken"};
  static constexpr WireCode invalid_uri{400, "InvalidURI"};
  static constexpr WireCode invalid_write_offset{400, "InvalidWriteOffset"};
  static constexpr WireCode key_too_long{400, "KeyTooLongError"};
  static constexpr WireCode layout_expired{410, "LayoutExpired"};
  static constexpr WireCode malformed_acl{400, "MalformedACLError"};
  static constexpr WireCode malformed_json{400, "MalformedJSON"};
  static constexpr WireCode malformed_policy{400, "MalformedPolicy"};
  static constexpr WireCode malformed_post_request{400, "MalformedPOSTRequest"};
  static constexpr WireCode malformed_trailer{400, "MalformedTrailerError"};
  static constexpr WireCode malformed_xml{400, "MalformedXML"};
  static constexpr WireCode max_message_length_exceeded{400, "MaxMessageLengthExceeded"};
  static constexpr WireCode max_post_pre_data_length_exceeded{400, "MaxPostPreDataLengthExceededError"};
  static constexpr WireCode metadata_too_large{400, "MetadataTooLarge"};
  static constexpr WireCode method_not_allowed{405, "MethodNotAllowed"};
  static constexpr WireCode missing_authentication_token{403, "MissingAuthenticationToken"};
  static constexpr WireCode missing_content_length{411, "MissingContentLength"};
  static constexpr WireCode no_such_bucket{404, "NoSuchBucket"};
  static constexpr WireCode no_such_bucket_policy{404, "NoSuchBucketPolicy"};
  static constexpr WireCode no_such_cors_configuration{404, "NoSuchCORSConfiguration"};
  static constexpr WireCode no_such_entity{404, "NoSuchEntity"};
  static constexpr WireCode no_such_key{404, "NoSuchKey"};
  static constexpr WireCode no_such_lifecycle_configuration{404, "NoSuchLifecycleConfiguration"};
  static constexpr WireCode no_such_object_lock_configuration{404, "NoSuchObjectLockConfiguration"};
  static constexpr WireCode no_such_public_access_block_configuration{404, "NoSuchPublicAccessBlockConfiguration"};
  static constexpr WireCode no_such_tag_set{404, "NoSuchTagSet"};
  static constexpr WireCode no_such_upload{404, "NoSuchUpload"};
  static constexpr WireCode no_such_version{404, "NoSuchVersion"};
  static constexpr WireCode no_such_website_configuration{404, "NoSuchWebsiteConfiguration"};
  static constexpr WireCode not_implemented{501, "NotImplemented"};
  static constexpr WireCode object_lock_configuration_not_found{404, "ObjectLockConfigurationNotFoundError"};
  static constexpr WireCode outcome_unknown{410, "OutcomeUnknown"};
  static constexpr WireCode ownership_controls_not_found{404, "OwnershipControlsNotFoundError"};
  static constexpr WireCode precondition_failed{412, "PreconditionFailed"};
  static constexpr WireCode quota_exceeded{403, "QuotaExceeded"};
  static constexpr WireCode replication_configuration_not_found{404, "ReplicationConfigurationNotFoundError"};
  static constexpr WireCode request_time_too_skewed{403, "RequestTimeTooSkewed"};
  static constexpr WireCode request_timeout{400, "RequestTimeout"};
  static constexpr WireCode reservation_ended{410, "ReservationEnded"};
  static constexpr WireCode service_unavailable{503, "ServiceUnavailable"};
  static constexpr WireCode signature_does_not_match{403, "SignatureDoesNotMatch"};
  static constexpr WireCode slow_down{503, "SlowDown"};
  static constexpr WireCode too_many_buckets{400, "TooManyBuckets"};
  static constexpr WireCode too_many_parts{400, "TooManyParts"};
  static constexpr WireCode validation_error{400, "ValidationError"};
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
