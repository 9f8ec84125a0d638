// Which requests reach which handler, and all that each honours.

#include "gateway/api/routing/routes.h"

namespace crowfly::gateway::api {
namespace {

using Kind = Need::Kind;

constexpr Need may(access::Action action) { return {Kind::action, action}; }
constexpr Need could(access::Action action) { return {Kind::action_in_body, action}; }
constexpr Need audited(Need need) { return {need.kind, need.action, true}; }
constexpr Need optimistic(Need need) { return {need.kind, need.action, false, true}; }
constexpr Need kNothing{Kind::nothing};
constexpr Need kForm{Kind::form, "PutObject"};
constexpr Need kDirectRead{Kind::direct_read};
constexpr Need kDirectWrite{Kind::direct_write};
constexpr Need kAnyKey{Kind::any_key};
constexpr Need kLastingKey{Kind::lasting_key};
constexpr Need kAdmin{Kind::admin};
constexpr Need kRoot{Kind::root};

HeaderRules honours(Names names) { return {std::move(names)}; }
HeaderRules refuses(Names names) { return {Names(), std::move(names)}; }

const Names kVersion{"versionId"};
const HeaderRules kBypass = honours({"x-amz-bypass-governance-retention"});
const HeaderRules kReadHeaders = kEncryptionHeaders + honours({"range", "if-*", "x-amz-checksum-mode"});
const HeaderRules kBody =
    kChecksums + honours({"x-amz-decoded-content-length", "x-amz-trailer", "x-amz-checksum-algorithm"});
const HeaderRules kOtherConditions = refuses({"x-amz-if-*"});
// These show that a copy or a rename was meant. Taken for a PUT, it would store an empty object.
const HeaderRules kOfOtherPuts = refuses({"x-amz-rename-source*", "x-amz-copy-source-range", "x-amz-copy-source-if-*"});
const HeaderRules kCopySource =
    refuses({"x-amz-copy-source-*"}) +
    honours({"x-amz-copy-source", "x-amz-copy-source-if-match", "x-amz-copy-source-if-none-match",
             "x-amz-copy-source-if-modified-since", "x-amz-copy-source-if-unmodified-since",
             "x-amz-copy-source-server-side-encryption-customer-*", "x-amz-source-expected-bucket-owner"});
const Names kListing{"prefix", "delimiter", "encoding-type"};

Route s3(std::string_view name, std::string_view method, Scope scope, std::string_view selector, S3Handler* handler,
         Need need, Names parameters = {}, HeaderRules headers = {}) {
  return {name, method, scope, selector, handler, need, std::move(parameters), std::move(headers)};
}

// Its operation names itself, once it has read which it is.
Route sts(std::string_view method, std::string_view selector) {
  return {"STS", method, Scope::service, selector, serve_sts, audited(Need{Kind::sts})};
}

// Under /_crowfly/.
Route own_get(std::string_view name, std::string_view path, Route::Handler handler, Need need) {
  return {name, "GET", Scope::crowfly, path, handler, need};
}

Route own_post(std::string_view name, std::string_view path, Route::Handler handler, Need need) {
  return {name, "POST", Scope::crowfly, path, handler, need, {}, kBody};
}

}  // namespace

const std::vector<Route> kRoutes{
    sts("POST", ""),
    sts("GET", "Action"),

    s3("ListBuckets", "GET", Scope::service, "", list_buckets, may("ListAllMyBuckets"),
       {"prefix", "max-buckets", "continuation-token", "bucket-region"}),

    s3("GetBucketCors", "GET", Scope::bucket, "cors", get_bucket_cors, may("GetBucketCORS")),
    s3("PutBucketCors", "PUT", Scope::bucket, "cors", put_bucket_cors, may("PutBucketCORS"), {}, kBody),
    s3("DeleteBucketCors", "DELETE", Scope::bucket, "cors", delete_bucket_cors, may("PutBucketCORS")),
    s3("Preflight", "OPTIONS", Scope::bucket, "", preflight, kNothing),
    s3("Preflight", "OPTIONS", Scope::object, "", preflight, kNothing),

    s3("GetBucketAcl", "GET", Scope::bucket, "acl", get_bucket_acl, may("GetBucketAcl")),
    s3("PutBucketAcl", "PUT", Scope::bucket, "acl", put_bucket_acl, may("PutBucketAcl"), {}, kBody + kAclHeaders),
    s3("GetObjectAcl", "GET", Scope::object, "acl", get_object_acl, may("GetObjectAcl"), kVersion),
    s3("PutObjectAcl", "PUT", Scope::object, "acl", put_object_acl, may("PutObjectAcl"), kVersion, kBody + kAclHeaders),
    s3("GetBucketOwnershipControls", "GET", Scope::bucket, "ownershipControls", get_bucket_ownership_controls,
       may("GetBucketOwnershipControls")),
    s3("PutBucketOwnershipControls", "PUT", Scope::bucket, "ownershipControls", put_bucket_ownership_controls,
       may("PutBucketOwnershipControls"), {}, kBody),
    s3("DeleteBucketOwnershipControls", "DELETE", Scope::bucket, "ownershipControls", delete_bucket_ownership_controls,
       may("PutBucketOwnershipControls")),
    s3("GetPublicAccessBlock", "GET", Scope::bucket, "publicAccessBlock", get_public_access_block,
       may("GetBucketPublicAccessBlock")),
    s3("PutPublicAccessBlock", "PUT", Scope::bucket, "publicAccessBlock", put_public_access_block,
       audited(may("PutBucketPublicAccessBlock")), {}, kBody),
    s3("DeletePublicAccessBlock", "DELETE", Scope::bucket, "publicAccessBlock", delete_public_access_block,
       audited(may("PutBucketPublicAccessBlock"))),

    s3("GetBucketPolicy", "GET", Scope::bucket, "policy", get_bucket_policy, may("GetBucketPolicy")),
    s3("PutBucketPolicy", "PUT", Scope::bucket, "policy", put_bucket_policy, audited(may("PutBucketPolicy")), {},
       kBody + refuses({"x-amz-confirm-remove-self-bucket-access"})),
    s3("DeleteBucketPolicy", "DELETE", Scope::bucket, "policy", delete_bucket_policy,
       audited(may("DeleteBucketPolicy"))),
    s3("GetBucketPolicyStatus", "GET", Scope::bucket, "policyStatus", get_bucket_policy_status,
       may("GetBucketPolicyStatus")),
    s3("GetBucketEncryption", "GET", Scope::bucket, "encryption", get_bucket_encryption,
       may("GetEncryptionConfiguration")),
    s3("PutBucketEncryption", "PUT", Scope::bucket, "encryption", put_bucket_encryption,
       audited(may("PutEncryptionConfiguration")), {}, kBody),
    s3("DeleteBucketEncryption", "DELETE", Scope::bucket, "encryption", delete_bucket_encryption,
       audited(may("PutEncryptionConfiguration"))),
    s3("GetBucketWebsite", "GET", Scope::bucket, "website", get_bucket_website, may("GetBucketWebsite")),
    s3("DeleteBucketWebsite", "DELETE", Scope::bucket, "website", delete_unconfigured, may("DeleteBucketWebsite")),
    s3("DeleteBucketReplication", "DELETE", Scope::bucket, "replication", delete_unconfigured,
       may("PutReplicationConfiguration")),
    s3("GetBucketReplication", "GET", Scope::bucket, "replication", get_bucket_replication,
       may("GetReplicationConfiguration")),
    s3("GetBucketLogging", "GET", Scope::bucket, "logging", get_bucket_logging, may("GetBucketLogging")),
    s3("PutBucketLogging", "PUT", Scope::bucket, "logging", put_bucket_logging, may("PutBucketLogging"), {}, kBody),
    s3("PutBucketNotificationConfiguration", "PUT", Scope::bucket, "notification", put_bucket_notification,
       may("PutBucketNotification"), {}, kBody),
    s3("GetBucketNotificationConfiguration", "GET", Scope::bucket, "notification", get_bucket_notification,
       may("GetBucketNotification")),
    s3("GetBucketAccelerateConfiguration", "GET", Scope::bucket, "accelerate", get_bucket_accelerate,
       may("GetAccelerateConfiguration")),
    s3("PutBucketAccelerateConfiguration", "PUT", Scope::bucket, "accelerate", put_bucket_accelerate,
       may("PutAccelerateConfiguration"), {}, kBody),
    s3("PutBucketRequestPayment", "PUT", Scope::bucket, "requestPayment", put_bucket_request_payment,
       may("PutBucketRequestPayment"), {}, kBody),
    s3("GetBucketRequestPayment", "GET", Scope::bucket, "requestPayment", get_bucket_request_payment,
       may("GetBucketRequestPayment")),

    s3("GetBucketLocation", "GET", Scope::bucket, "location", get_bucket_location, may("GetBucketLocation")),
    s3("GetBucketVersioning", "GET", Scope::bucket, "versioning", get_bucket_versioning, may("GetBucketVersioning")),
    s3("PutBucketVersioning", "PUT", Scope::bucket, "versioning", put_bucket_versioning, may("PutBucketVersioning"), {},
       kBody),
    s3("GetObjectLockConfiguration", "GET", Scope::bucket, "object-lock", get_object_lock_configuration,
       may("GetBucketObjectLockConfiguration")),
    s3("PutObjectLockConfiguration", "PUT", Scope::bucket, "object-lock", put_object_lock_configuration,
       may("PutBucketObjectLockConfiguration"), {}, kBody),
    s3("GetBucketTagging", "GET", Scope::bucket, "tagging", get_bucket_tagging, may("GetBucketTagging")),
    s3("PutBucketTagging", "PUT", Scope::bucket, "tagging", put_bucket_tagging, may("PutBucketTagging"), {}, kBody),
    s3("DeleteBucketTagging", "DELETE", Scope::bucket, "tagging", delete_bucket_tagging, may("PutBucketTagging")),
    s3("GetBucketLifecycleConfiguration", "GET", Scope::bucket, "lifecycle", get_bucket_lifecycle,
       may("GetLifecycleConfiguration")),
    s3("PutBucketLifecycleConfiguration", "PUT", Scope::bucket, "lifecycle", put_bucket_lifecycle,
       may("PutLifecycleConfiguration"), {}, kBody + honours({"x-amz-transition-default-minimum-object-size"})),
    s3("DeleteBucketLifecycle", "DELETE", Scope::bucket, "lifecycle", delete_bucket_lifecycle,
       may("PutLifecycleConfiguration")),
    s3("ListObjectVersions", "GET", Scope::bucket, "versions", list_object_versions, may("ListBucketVersions"),
       kListing + Names{"key-marker", "version-id-marker", "max-keys"}),
    s3("ListMultipartUploads", "GET", Scope::bucket, "uploads", list_multipart_uploads,
       may("ListBucketMultipartUploads"), kListing + Names{"key-marker", "upload-id-marker", "max-uploads"}),
    s3("ListObjectsV2", "GET", Scope::bucket, "list-type", list_objects_v2, may("ListBucket"),
       kListing + Names{"continuation-token", "start-after", "fetch-owner", "max-keys"}),
    s3("ListObjects", "GET", Scope::bucket, "", list_objects, may("ListBucket"),
       kListing + Names{"marker", "max-keys"}),
    s3("HeadBucket", "HEAD", Scope::bucket, "", head_bucket, may("ListBucket")),
    s3("CreateBucket", "PUT", Scope::bucket, "", create_bucket, may("CreateBucket"), {},
       kBody + kAclHeaders + honours({"x-amz-bucket-object-lock-enabled", "x-amz-object-ownership"}) +
           refuses({"x-amz-bucket-namespace"})),
    s3("DeleteBucket", "DELETE", Scope::bucket, "", delete_bucket, may("DeleteBucket")),
    s3("DeleteObjects", "POST", Scope::bucket, "delete", delete_objects, could("DeleteObject"), {}, kBody + kBypass),

    s3("ListParts", "GET", Scope::object, "uploadId", list_parts, may("ListMultipartUploadParts"),
       {"max-parts", "part-number-marker"}, kEncryptionHeaders),
    s3("GetObjectTagging", "GET", Scope::object, "tagging", get_object_tagging, may("GetObjectTagging"), kVersion),
    s3("PutObjectTagging", "PUT", Scope::object, "tagging", put_object_tagging, could("PutObjectTagging"), kVersion,
       kBody),
    s3("DeleteObjectTagging", "DELETE", Scope::object, "tagging", delete_object_tagging, may("DeleteObjectTagging"),
       kVersion),
    s3("GetObjectRetention", "GET", Scope::object, "retention", get_object_retention, may("GetObjectRetention"),
       kVersion),
    s3("PutObjectRetention", "PUT", Scope::object, "retention", put_object_retention, could("PutObjectRetention"),
       kVersion, kBody + kBypass),
    s3("GetObjectLegalHold", "GET", Scope::object, "legal-hold", get_object_legal_hold, may("GetObjectLegalHold"),
       kVersion),
    s3("PutObjectLegalHold", "PUT", Scope::object, "legal-hold", put_object_legal_hold, could("PutObjectLegalHold"),
       kVersion, kBody),
    s3("GetObjectAttributes", "GET", Scope::object, "attributes", get_object_attributes, may("GetObject"), kVersion,
       kEncryptionHeaders + honours({"x-amz-object-attributes", "x-amz-max-parts", "x-amz-part-number-marker"})),
    s3("ListObjectAnnotations", "GET", Scope::object, "annotation", list_object_annotations, may("GetObject"),
       kVersion + Names{"max-annotation-results", "annotation-prefix", "continuation-token"}),
    s3("GetObject", "GET", Scope::object, "", get_object, optimistic(may("GetObject")),
       {"versionId", "partNumber", "response-*"}, kReadHeaders),
    s3("HeadObject", "HEAD", Scope::object, "", get_object, optimistic(may("GetObject")),
       {"versionId", "partNumber", "response-*"}, kReadHeaders),
    s3("RenameObject", "PUT", Scope::object, "renameObject", rename_object, could("PutObject"), {},
       kRenameConditions + honours({"x-amz-rename-source", "x-amz-client-token"}) +
           refuses(kMetadataHeaders.honoured + kMetadataHeaders.refused + Names{"x-amz-copy-source*"})),
    s3("UploadPartCopy", "PUT", Scope::object, "uploadId", upload_part_copy, may("PutObject"), {"partNumber"},
       kCopySource + kEncryptionHeaders + kAclHeaders + honours({"x-amz-copy-source-range"})),
    s3("UploadPart", "PUT", Scope::object, "uploadId", upload_part, may("PutObject"), {"partNumber"},
       kBody + kEncryptionHeaders + kAclHeaders + kOfOtherPuts + refuses(kWriteOffset.honoured)),
    s3("CopyObject", "PUT", Scope::object, "", copy_object, may("PutObject"), {},
       kCopySource + kMetadataHeaders + kWriteConditions +
           honours({"x-amz-metadata-directive", "x-amz-tagging-directive", "x-amz-checksum-algorithm"})),
    s3("PutObject", "PUT", Scope::object, "", put_object, may("PutObject"), {},
       kBody + kMetadataHeaders + kWriteConditions + kWriteOffset + kOfOtherPuts),
    s3("CreateMultipartUpload", "POST", Scope::object, "uploads", create_multipart_upload, may("PutObject"), {},
       kMetadataHeaders + honours({"x-amz-checksum-algorithm", "x-amz-checksum-type"})),
    s3("CompleteMultipartUpload", "POST", Scope::object, "uploadId", complete_multipart_upload, may("PutObject"), {},
       kChecksums + kWriteConditions + kEncryptionHeaders + kAclHeaders +
           honours({"x-amz-checksum-type", "x-amz-mp-object-size", "x-amz-decoded-content-length"})),
    s3("AbortMultipartUpload", "DELETE", Scope::object, "uploadId", abort_multipart_upload, may("AbortMultipartUpload"),
       {}, kOtherConditions),
    s3("DeleteObject", "DELETE", Scope::object, "", delete_object, may("DeleteObject"), kVersion,
       kBypass + honours({"if-match"}) + kOtherConditions),

    s3("PostObject", "POST", Scope::bucket, "", post_object, kForm),

    own_get("ListDevices", "v1/devices", list_devices, kDirectRead),
    own_get("PoolKeys", "v1/pool-keys", pool_keys, kDirectRead),
    own_get("Status", "v1/status", status, kRoot),
    own_post("GetBatch", "v1/batch", get_batch, kDirectRead),
    own_post("ListBatch", "v1/list", list_batch, kDirectRead),
    own_post("Renew", "v1/renew", renew, kDirectRead),
    own_post("Hold", "v1/hold", hold, kDirectRead),
    own_post("CheckPut", "v1/check-put", check_put, kDirectWrite),
    own_post("Reserve", "v1/reserve", reserve, kDirectWrite),
    own_post("Extend", "v1/extend", extend, kDirectWrite),
    own_post("Commit", "v1/commit", commit, kDirectWrite),
    own_post("ReserveBatch", "v1/reserve-batch", reserve_batch, kDirectWrite),
    own_post("CommitBatch", "v1/commit-batch", commit_batch, kDirectWrite),
    own_post("RenameObjects", "v1/rename", rename_objects, kAnyKey),
    own_post("Release", "v1/release", release, kAnyKey),
    own_post("ListQuarantine", "v1/quarantine", list_quarantine, kRoot),
    own_post("ReleaseQuarantine", "v1/release-quarantine", release_quarantine, audited(kRoot)),
    own_post("Check", "v1/check", check_catalog, kRoot),
    own_post("ReportDamage", "v1/report", report_damage, kDirectRead),
    own_post("SetRedundancy", "v1/redundancy", set_redundancy, audited(kRoot)),
    own_post("ChangeDevice", "v1/device", change_device, audited(kRoot)),
    own_post("AddDevice", "v1/add-device", add_device, audited(kRoot)),
    own_post("BeginScrub", "v1/scrub", begin_scrub, audited(kRoot)),
    own_get("ListLost", "v1/lost", list_lost, kRoot),
    own_post("TakeSnapshot", "v1/snapshot", take_snapshot, audited(kRoot)),
    own_get("Backup", "v1/backup", send_backup, audited(kRoot)),
    own_post("MoveCatalog", "v1/move-catalog", move_catalog, audited(kRoot)),
    own_post("ResumeWrites", "v1/resume", resume_writes, audited(kRoot)),

    own_post("ListTenants", "v1/tenants", list_tenants, kLastingKey),
    own_post("CreateTenant", "v1/create-tenant", create_tenant, audited(kAdmin)),
    own_post("SetTenant", "v1/set-tenant", set_tenant, audited(kAdmin)),
    own_post("DeleteTenant", "v1/delete-tenant", delete_tenant, audited(kAdmin)),
    own_post("ListUsage", "v1/usage", list_usage, kAdmin),
    own_post("SetQuota", "v1/set-quota", set_quota, audited(kAdmin)),
    own_post("SetCache", "v1/set-cache", set_cache, audited(kAdmin)),
    own_post("ListKeys", "v1/keys", list_keys, kAdmin),
    own_post("CreateKey", "v1/create-key", create_key, audited(kAdmin)),
    own_post("SetKey", "v1/set-key", set_key, audited(kAdmin)),
    own_post("RotateKey", "v1/rotate-key", rotate_key, audited(kAdmin)),
    own_post("DeleteKey", "v1/delete-key", delete_key, audited(kAdmin)),
    own_post("CreatePool", "v1/create-pool", create_pool, audited(kRoot)),
    own_post("ExtendPool", "v1/extend-pool", extend_pool, audited(kRoot)),
    own_post("DeletePool", "v1/delete-pool", delete_pool, audited(kRoot)),
    own_post("ListPools", "v1/pools", list_pools, kRoot),
    own_post("ReadAuditLog", "v1/audit", read_audit_log, kAdmin),
};

}  // namespace crowfly::gateway::api
