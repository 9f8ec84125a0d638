// Which requests reach which operation, and all that each honours.

#include "gateway/s3/operations.h"
#include "gateway/s3/routes.h"

namespace crowfly::gateway::s3 {
namespace {

Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Names kMetadata{"x-amz-meta-*", "x-amz-tagging", "x-amz-object-lock-mode", "x-amz-object-lock-retain-until-date",
                      "x-amz-object-lock-legal-hold"};
const Names kVersion{"versionId"};
const Names kBypass{"x-amz-bypass-governance-retention"};
const Names kWriteConditions{"if-match", "if-none-match"};
const Names kReadHeaders{"range", "if-*", "x-amz-checksum-mode"};
const Names kChecksums{"x-amz-checksum-crc32", "x-amz-checksum-crc32c", "x-amz-checksum-crc64nvme",
                       "x-amz-checksum-sha1",  "x-amz-checksum-sha256", "x-amz-sdk-checksum-algorithm"};
const Names kBody = kChecksums + Names{"x-amz-decoded-content-length", "x-amz-trailer", "x-amz-checksum-algorithm"};
const Names kCopySource{"x-amz-copy-source", "x-amz-copy-source-if-match", "x-amz-copy-source-if-none-match",
                        "x-amz-copy-source-if-modified-since", "x-amz-copy-source-if-unmodified-since"};
const Names kAcl{"x-amz-acl", "x-amz-grant-*"};
const Names kListing{"prefix", "delimiter", "encoding-type"};

}  // namespace

const Names kCommitHeaders = kMetadata + kWriteConditions;

const Names kFormHeaders = kCommitHeaders + kChecksums + Names{"x-amz-checksum-algorithm"};

const std::vector<Route> kRoutes{
    {"ListBuckets",
     "GET",
     Scope::service,
     "",
     list_buckets,
     {"prefix", "max-buckets", "continuation-token", "bucket-region"}},

    {"GetBucketCors", "GET", Scope::bucket, "cors", get_bucket_cors},
    {"PutBucketCors", "PUT", Scope::bucket, "cors", put_bucket_cors, {}, kBody},
    {"DeleteBucketCors", "DELETE", Scope::bucket, "cors", delete_bucket_cors},
    {"Preflight", "OPTIONS", Scope::bucket, "", preflight, {}, {}, Proof::none},
    {"Preflight", "OPTIONS", Scope::object, "", preflight, {}, {}, Proof::none},

    {"GetBucketAcl", "GET", Scope::bucket, "acl", get_bucket_acl},
    {"PutBucketAcl", "PUT", Scope::bucket, "acl", put_bucket_acl, {}, kBody + kAcl},
    {"GetObjectAcl", "GET", Scope::object, "acl", get_object_acl, kVersion},
    {"PutObjectAcl", "PUT", Scope::object, "acl", put_object_acl, kVersion, kBody + kAcl},
    {"GetBucketOwnershipControls", "GET", Scope::bucket, "ownershipControls", get_bucket_ownership_controls},
    {"PutBucketOwnershipControls", "PUT", Scope::bucket, "ownershipControls", put_bucket_ownership_controls, {}, kBody},
    {"DeleteBucketOwnershipControls", "DELETE", Scope::bucket, "ownershipControls", delete_bucket_ownership_controls},
    {"GetPublicAccessBlock", "GET", Scope::bucket, "publicAccessBlock", get_public_access_block},
    {"PutPublicAccessBlock", "PUT", Scope::bucket, "publicAccessBlock", put_public_access_block, {}, kBody},
    {"DeletePublicAccessBlock", "DELETE", Scope::bucket, "publicAccessBlock", delete_public_access_block},

    {"GetBucketPolicy", "GET", Scope::bucket, "policy", get_bucket_policy},
    {"GetBucketPolicyStatus", "GET", Scope::bucket, "policyStatus", get_bucket_policy},
    {"GetBucketEncryption", "GET", Scope::bucket, "encryption", get_bucket_encryption},
    {"GetBucketWebsite", "GET", Scope::bucket, "website", get_bucket_website},
    {"GetBucketReplication", "GET", Scope::bucket, "replication", get_bucket_replication},
    {"GetBucketLogging", "GET", Scope::bucket, "logging", get_bucket_logging},
    {"GetBucketNotificationConfiguration", "GET", Scope::bucket, "notification", get_bucket_notification},
    {"GetBucketAccelerateConfiguration", "GET", Scope::bucket, "accelerate", get_bucket_accelerate},
    {"GetBucketRequestPayment", "GET", Scope::bucket, "requestPayment", get_bucket_request_payment},

    {"GetBucketLocation", "GET", Scope::bucket, "location", get_bucket_location},
    {"GetBucketVersioning", "GET", Scope::bucket, "versioning", get_bucket_versioning},
    {"PutBucketVersioning", "PUT", Scope::bucket, "versioning", put_bucket_versioning, {}, kBody},
    {"GetObjectLockConfiguration", "GET", Scope::bucket, "object-lock", get_object_lock_configuration},
    {"PutObjectLockConfiguration", "PUT", Scope::bucket, "object-lock", put_object_lock_configuration, {}, kBody},
    {"GetBucketTagging", "GET", Scope::bucket, "tagging", get_bucket_tagging},
    {"PutBucketTagging", "PUT", Scope::bucket, "tagging", put_bucket_tagging, {}, kBody},
    {"DeleteBucketTagging", "DELETE", Scope::bucket, "tagging", delete_bucket_tagging},
    {"GetBucketLifecycleConfiguration", "GET", Scope::bucket, "lifecycle", get_bucket_lifecycle},
    {"PutBucketLifecycleConfiguration",
     "PUT",
     Scope::bucket,
     "lifecycle",
     put_bucket_lifecycle,
     {},
     kBody + Names{"x-amz-transition-default-minimum-object-size"}},
    {"DeleteBucketLifecycle", "DELETE", Scope::bucket, "lifecycle", delete_bucket_lifecycle},
    {"ListObjectVersions", "GET", Scope::bucket, "versions", list_object_versions,
     kListing + Names{"key-marker", "version-id-marker", "max-keys"}},
    {"ListMultipartUploads", "GET", Scope::bucket, "uploads", list_multipart_uploads,
     kListing + Names{"key-marker", "upload-id-marker", "max-uploads"}},
    {"ListObjectsV2", "GET", Scope::bucket, "list-type", list_objects_v2,
     kListing + Names{"continuation-token", "start-after", "fetch-owner", "max-keys"}},
    {"ListObjects", "GET", Scope::bucket, "", list_objects, kListing + Names{"marker", "max-keys"}},
    {"HeadBucket", "HEAD", Scope::bucket, "", head_bucket},
    {"CreateBucket", "PUT", Scope::bucket, "", create_bucket, {}, kBody + Names{"x-amz-bucket-object-lock-enabled"}},
    {"DeleteBucket", "DELETE", Scope::bucket, "", delete_bucket},
    {"DeleteObjects", "POST", Scope::bucket, "delete", delete_objects, {}, kBody + kBypass},

    {"ListParts", "GET", Scope::object, "uploadId", list_parts, {"max-parts", "part-number-marker"}},
    {"GetObjectTagging", "GET", Scope::object, "tagging", get_object_tagging, kVersion},
    {"PutObjectTagging", "PUT", Scope::object, "tagging", put_object_tagging, kVersion, kBody},
    {"DeleteObjectTagging", "DELETE", Scope::object, "tagging", delete_object_tagging, kVersion},
    {"GetObjectRetention", "GET", Scope::object, "retention", get_object_retention, kVersion},
    {"PutObjectRetention", "PUT", Scope::object, "retention", put_object_retention, kVersion, kBody + kBypass},
    {"GetObjectLegalHold", "GET", Scope::object, "legal-hold", get_object_legal_hold, kVersion},
    {"PutObjectLegalHold", "PUT", Scope::object, "legal-hold", put_object_legal_hold, kVersion, kBody},
    {"GetObjectAttributes", "GET", Scope::object, "attributes", get_object_attributes, kVersion,
     Names{"x-amz-object-attributes", "x-amz-max-parts", "x-amz-part-number-marker"}},
    {"ListObjectAnnotations", "GET", Scope::object, "annotation", list_object_annotations,
     kVersion + Names{"max-annotation-results", "annotation-prefix"}},
    {"GetObject", "GET", Scope::object, "", get_object, {"versionId", "partNumber", "response-*"}, kReadHeaders},
    {"HeadObject", "HEAD", Scope::object, "", get_object, {"versionId", "partNumber", "response-*"}, kReadHeaders},
    {"UploadPartCopy",
     "PUT",
     Scope::object,
     "uploadId",
     upload_part_copy,
     {"partNumber"},
     kCopySource + Names{"x-amz-copy-source-range"}},
    {"UploadPart", "PUT", Scope::object, "uploadId", upload_part, {"partNumber"}, kBody},
    {"CopyObject",
     "PUT",
     Scope::object,
     "",
     copy_object,
     {},
     kCopySource + kMetadata + kWriteConditions +
         Names{"x-amz-metadata-directive", "x-amz-tagging-directive", "x-amz-checksum-algorithm"}},
    {"PutObject", "PUT", Scope::object, "", put_object, {}, kBody + kMetadata + kWriteConditions},
    {"CreateMultipartUpload",
     "POST",
     Scope::object,
     "uploads",
     create_multipart_upload,
     {},
     kMetadata + Names{"x-amz-checksum-algorithm", "x-amz-checksum-type"}},
    {"CompleteMultipartUpload",
     "POST",
     Scope::object,
     "uploadId",
     complete_multipart_upload,
     {},
     kChecksums + kWriteConditions +
         Names{"x-amz-checksum-type", "x-amz-mp-object-size", "x-amz-decoded-content-length"}},
    {"AbortMultipartUpload", "DELETE", Scope::object, "uploadId", abort_multipart_upload},
    {"DeleteObject", "DELETE", Scope::object, "", delete_object, kVersion, kBypass + Names{"if-match"}},

    {"PostObject", "POST", Scope::bucket, "", post_object, {}, {}, Proof::form_policy},

    {"ListDevices", "GET", Scope::crowfly, "v1/devices", list_devices},
    {"Status", "GET", Scope::crowfly, "v1/status", status},
    {"GetBatch", "POST", Scope::crowfly, "v1/batch", get_batch, {}, kBody},
    {"ListBatch", "POST", Scope::crowfly, "v1/list", list_batch, {}, kBody},
    {"Renew", "POST", Scope::crowfly, "v1/renew", renew, {}, kBody},
    {"Hold", "POST", Scope::crowfly, "v1/hold", hold, {}, kBody},
    {"Reserve", "POST", Scope::crowfly, "v1/reserve", reserve, {}, kBody},
    {"Extend", "POST", Scope::crowfly, "v1/extend", extend, {}, kBody},
    {"Commit", "POST", Scope::crowfly, "v1/commit", commit, {}, kBody},
    {"ReserveBatch", "POST", Scope::crowfly, "v1/reserve-batch", reserve_batch, {}, kBody},
    {"CommitBatch", "POST", Scope::crowfly, "v1/commit-batch", commit_batch, {}, kBody},
    {"Release", "POST", Scope::crowfly, "v1/release", release, {}, kBody},
    {"ListQuarantine", "POST", Scope::crowfly, "v1/quarantine", list_quarantine, {}, kBody},
    {"ReleaseQuarantine", "POST", Scope::crowfly, "v1/release-quarantine", release_quarantine, {}, kBody},
    {"Check", "POST", Scope::crowfly, "v1/check", check_catalog, {}, kBody},
    {"ReportDamage", "POST", Scope::crowfly, "v1/report", report_damage, {}, kBody},
    {"SetRedundancy", "POST", Scope::crowfly, "v1/redundancy", set_redundancy, {}, kBody},
    {"ChangeDevice", "POST", Scope::crowfly, "v1/device", change_device, {}, kBody},
    {"AddDevice", "POST", Scope::crowfly, "v1/add-device", add_device, {}, kBody},
    {"BeginScrub", "POST", Scope::crowfly, "v1/scrub", begin_scrub, {}, kBody},
    {"ListLost", "GET", Scope::crowfly, "v1/lost", list_lost},
    {"TakeSnapshot", "POST", Scope::crowfly, "v1/snapshot", take_snapshot, {}, kBody},
    {"Backup", "GET", Scope::crowfly, "v1/backup", send_backup},
    {"ResumeWrites", "POST", Scope::crowfly, "v1/resume", resume_writes, {}, kBody},
};

}  // namespace crowfly::gateway::s3
