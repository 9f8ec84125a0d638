#include "gateway/api/errors.h"

#include "gateway/api/call.h"
#include "gateway/api/xml.h"
#include "sdk/engine/error.h"

namespace crowfly::gateway::api {
namespace {

struct OnTheWire {
  Code code;
  int status;
  std::string_view name;
};

constexpr OnTheWire kErrors[] = {
    {Code::access_control_list_not_supported, 400, "AccessControlListNotSupported"},
    {Code::access_denied, 403, "AccessDenied"},
    {Code::access_forbidden, 403, "AccessForbidden"},
    {Code::authorization_header_malformed, 400, "AuthorizationHeaderMalformed"},
    {Code::authorization_query_parameters_error, 400, "AuthorizationQueryParametersError"},
    {Code::bad_digest, 400, "BadDigest"},
    {Code::bad_request, 400, "BadRequest"},
    {Code::bucket_already_exists, 409, "BucketAlreadyExists"},
    {Code::bucket_already_owned_by_you, 409, "BucketAlreadyOwnedByYou"},
    {Code::bucket_not_empty, 409, "BucketNotEmpty"},
    {Code::content_sha256_mismatch, 400, "XAmzContentSHA256Mismatch"},
    {Code::delete_conflict, 409, "DeleteConflict"},
    {Code::encryption_configuration_not_found, 404, "ServerSideEncryptionConfigurationNotFoundError"},
    {Code::entity_already_exists, 409, "EntityAlreadyExists"},
    {Code::entity_too_large, 400, "EntityTooLarge"},
    {Code::entity_too_small, 400, "EntityTooSmall"},
    {Code::header_section_too_large, 400, "RequestHeaderSectionTooLarge"},
    {Code::illegal_versioning_configuration, 400, "IllegalVersioningConfigurationException"},
    {Code::incomplete_body, 400, "IncompleteBody"},
    {Code::insufficient_storage, 507, "InsufficientStorage"},
    {Code::internal_error, 500, "InternalError"},
    {Code::invalid_access_key_id, 403, "InvalidAccessKeyId"},
    {Code::invalid_argument, 400, "InvalidArgument"},
    {Code::invalid_bucket_acl_with_object_ownership, 400, "InvalidBucketAclWithObjectOwnership"},
    {Code::invalid_bucket_name, 400, "InvalidBucketName"},
    {Code::invalid_bucket_state, 409, "InvalidBucketState"},
    {Code::invalid_digest, 400, "InvalidDigest"},
    {Code::invalid_encryption_algorithm, 400, "InvalidEncryptionAlgorithmError"},
    {Code::invalid_layout, 400, "InvalidLayout"},
    {Code::invalid_part, 400, "InvalidPart"},
    {Code::invalid_part_order, 400, "InvalidPartOrder"},
    {Code::invalid_policy_document, 400, "InvalidPolicyDocument"},
    {Code::invalid_range, 416, "InvalidRange"},
    {Code::invalid_request, 400, "InvalidRequest"},
    {Code::invalid_retention_period, 400, "InvalidRetentionPeriod"},
    {Code::invalid_tag, 400, "InvalidTag"},
    {Code::invalid_token, 400, "InvalidToken"},
    {Code::invalid_uri, 400, "InvalidURI"},
    {Code::key_too_long, 400, "KeyTooLongError"},
    {Code::layout_expired, 410, "LayoutExpired"},
    {Code::malformed_acl, 400, "MalformedACLError"},
    {Code::malformed_json, 400, "MalformedJSON"},
    {Code::malformed_policy, 400, "MalformedPolicy"},
    {Code::malformed_post_request, 400, "MalformedPOSTRequest"},
    {Code::malformed_trailer, 400, "MalformedTrailerError"},
    {Code::malformed_xml, 400, "MalformedXML"},
    {Code::max_message_length_exceeded, 400, "MaxMessageLengthExceeded"},
    {Code::max_post_pre_data_length_exceeded, 400, "MaxPostPreDataLengthExceededError"},
    {Code::metadata_too_large, 400, "MetadataTooLarge"},
    {Code::method_not_allowed, 405, "MethodNotAllowed"},
    {Code::missing_content_length, 411, "MissingContentLength"},
    {Code::no_such_bucket, 404, "NoSuchBucket"},
    {Code::no_such_bucket_policy, 404, "NoSuchBucketPolicy"},
    {Code::no_such_cors_configuration, 404, "NoSuchCORSConfiguration"},
    {Code::no_such_entity, 404, "NoSuchEntity"},
    {Code::no_such_key, 404, "NoSuchKey"},
    {Code::no_such_lifecycle_configuration, 404, "NoSuchLifecycleConfiguration"},
    {Code::no_such_object_lock_configuration, 404, "NoSuchObjectLockConfiguration"},
    {Code::no_such_public_access_block_configuration, 404, "NoSuchPublicAccessBlockConfiguration"},
    {Code::no_such_tag_set, 404, "NoSuchTagSet"},
    {Code::no_such_upload, 404, "NoSuchUpload"},
    {Code::no_such_version, 404, "NoSuchVersion"},
    {Code::no_such_website_configuration, 404, "NoSuchWebsiteConfiguration"},
    {Code::not_implemented, 501, "NotImplemented"},
    {Code::object_lock_configuration_not_found, 404, "ObjectLockConfigurationNotFoundError"},
    {Code::outcome_unknown, 410, "OutcomeUnknown"},
    {Code::ownership_controls_not_found, 404, "OwnershipControlsNotFoundError"},
    {Code::precondition_failed, 412, "PreconditionFailed"},
    {Code::quota_exceeded, 403, "QuotaExceeded"},
    {Code::replication_configuration_not_found, 404, "ReplicationConfigurationNotFoundError"},
    {Code::request_time_too_skewed, 403, "RequestTimeTooSkewed"},
    {Code::request_timeout, 400, "RequestTimeout"},
    {Code::reservation_ended, 410, "ReservationEnded"},
    {Code::service_unavailable, 503, "ServiceUnavailable"},
    {Code::signature_does_not_match, 403, "SignatureDoesNotMatch"},
    {Code::slow_down, 503, "SlowDown"},
    {Code::too_many_buckets, 400, "TooManyBuckets"},
};

constexpr bool has_each_code_in_order() {
  for (size_t i = 0; i < std::size(kErrors); ++i) {
    if (kErrors[i].code != static_cast<Code>(i)) return false;
  }
  return kErrors[std::size(kErrors) - 1].code == Code::too_many_buckets;
}
static_assert(has_each_code_in_order());

Code code_of(engine::Fault fault) {
  switch (fault) {
    case engine::Fault::unreachable:
    case engine::Fault::wrong_device:
    case engine::Fault::cancelled:
      return Code::service_unavailable;
    case engine::Fault::no_space:
      return Code::insufficient_storage;
    default:
      return Code::internal_error;
  }
}

}  // namespace

Error to_error(const std::exception_ptr& exception) try {
  std::rethrow_exception(exception);
} catch (const FoundDeleteMarker& found) {
  Fields headers{{"x-amz-delete-marker", "true"}, {"x-amz-version-id", to_text(found.version)}};
  if (found.code() == Code::method_not_allowed) {
    headers.emplace_back("Allow", "DELETE");
    headers.emplace_back("Last-Modified", platform::http_date(seconds_of(found.modified_at)));
  }
  return Error(found.code(), found.what(), found.details()).with_headers(std::move(headers));
} catch (const Error& error) {
  return error;
} catch (const engine::Error& error) {
  return {code_of(error.fault()), error.what()};
} catch (const std::exception& error) {
  return {Code::internal_error, error.what()};
}

std::string_view name_of(Code code) { return kErrors[static_cast<size_t>(code)].name; }

http::Response error_response(const Error& error, const std::string& resource, const std::string& request_id) {
  XmlReply reply("Error", /*in_s3_namespace=*/false);
  reply.add("Code", name_of(error.code()));
  reply.add("Message", legible(error.what()));
  for (const auto& [name, value] : error.details()) reply.add(name.c_str(), legible(value));
  reply.add("Resource", legible(resource));
  reply.add("RequestId", request_id);
  http::Response response = reply.response();
  response.status = kErrors[static_cast<size_t>(error.code())].status;
  response.headers.insert(response.headers.end(), error.headers().begin(), error.headers().end());
  return response;
}

}  // namespace crowfly::gateway::api
