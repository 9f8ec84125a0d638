// Which requests reach which operation, and all that each honours.

#include "gateway/s3/operations.h"
#include "gateway/s3/routes.h"

namespace crowfly::gateway::s3 {
namespace {

Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Names kMetadata{"x-amz-meta-*"};
const Names kWriteConditions{"if-match", "if-none-match"};
const Names kReadHeaders{"range", "if-*", "x-amz-checksum-mode"};
const Names kChecksums{"x-amz-checksum-crc32", "x-amz-checksum-crc32c", "x-amz-checksum-crc64nvme",
                       "x-amz-checksum-sha1",  "x-amz-checksum-sha256", "x-amz-sdk-checksum-algorithm"};
const Names kBody = kChecksums + Names{"x-amz-decoded-content-length", "x-amz-trailer", "x-amz-checksum-algorithm"};
const Names kCopySource{"x-amz-copy-source", "x-amz-copy-source-if-match", "x-amz-copy-source-if-none-match",
                        "x-amz-copy-source-if-modified-since", "x-amz-copy-source-if-unmodified-since"};
const Names kListing{"prefix", "delimiter", "encoding-type"};

}  // namespace

const Names kCommitHeaders = kMetadata + kWriteConditions;

const std::vector<Route> kRoutes{
    {"ListBuckets",
     "GET",
     Scope::service,
     "",
     list_buckets,
     {"prefix", "max-buckets", "continuation-token", "bucket-region"}},

    {"GetBucketLocation", "GET", Scope::bucket, "location", get_bucket_location},
    {"ListMultipartUploads", "GET", Scope::bucket, "uploads", list_multipart_uploads,
     kListing + Names{"key-marker", "upload-id-marker", "max-uploads"}},
    {"ListObjectsV2", "GET", Scope::bucket, "list-type", list_objects_v2,
     kListing + Names{"continuation-token", "start-after", "fetch-owner", "max-keys"}},
    {"ListObjects", "GET", Scope::bucket, "", list_objects, kListing + Names{"marker", "max-keys"}},
    {"HeadBucket", "HEAD", Scope::bucket, "", head_bucket},
    {"CreateBucket", "PUT", Scope::bucket, "", create_bucket, {}, kBody},
    {"DeleteBucket", "DELETE", Scope::bucket, "", delete_bucket},
    {"DeleteObjects", "POST", Scope::bucket, "delete", delete_objects, {}, kBody},

    {"ListParts", "GET", Scope::object, "uploadId", list_parts, {"max-parts", "part-number-marker"}},
    {"GetObjectTagging", "GET", Scope::object, "tagging", get_object_tagging},
    {"GetObject", "GET", Scope::object, "", get_object, {"partNumber", "response-*"}, kReadHeaders},
    {"HeadObject", "HEAD", Scope::object, "", get_object, {"partNumber", "response-*"}, kReadHeaders},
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
     kCopySource + kMetadata + kWriteConditions + Names{"x-amz-metadata-directive", "x-amz-checksum-algorithm"}},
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
    {"DeleteObject", "DELETE", Scope::object, "", delete_object},

    {"ListDevices", "GET", Scope::crowfly, "v1/devices", list_devices},
    {"Status", "GET", Scope::crowfly, "v1/status", status},
    {"Renew", "POST", Scope::crowfly, "v1/renew", renew, {}, kBody},
    {"Hold", "POST", Scope::crowfly, "v1/hold", hold, {}, kBody},
    {"Reserve", "POST", Scope::crowfly, "v1/reserve", reserve, {}, kBody},
    {"Extend", "POST", Scope::crowfly, "v1/extend", extend, {}, kBody},
    {"Commit", "POST", Scope::crowfly, "v1/commit", commit, {}, kBody},
    {"Release", "POST", Scope::crowfly, "v1/release", release, {}, kBody},
};

}  // namespace crowfly::gateway::s3
