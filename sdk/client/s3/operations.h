#pragma once

// Plain S3, a function for each operation. Client's calls of the same names say what they do.

#include <span>
#include <vector>

#include "crowfly/requests.h"
#include "layout/checksum.h"
#include "sdk/client/s3/service.h"

namespace crowfly::client::s3 {

inline constexpr unsigned kMaxParts = 10'000;
inline constexpr uint64_t kMinPartBytes = 5 << 20;
inline constexpr uint64_t kMaxPartBytes = uint64_t{5} << 30;  // Also the most that one PUT or copy takes.

std::vector<Bucket> list_buckets(Service& service);
void create_bucket(Service& service, const BucketRequest& request, const std::string& region);
void delete_bucket(Service& service, const BucketRequest& request);
ListResult list_objects(Service& service, const ListRequest& request);
ListVersionsResult list_object_versions(Service& service, const ListVersionsRequest& request);

ObjectInfo head_object(Service& service, const ObjectRequest& request);
DeleteResult delete_object(Service& service, const ObjectRequest& request, const DeleteOptions& options);
DeleteObjectsResult delete_objects(Service& service, const DeleteObjectsRequest& request);
CopyResult copy_object(Service& service, const CopyRequest& request);
// In one request.
PutResult put_object(Service& service, const PutRequest& request, std::span<const std::byte> bytes);

Tags get_object_tagging(Service& service, const GetTaggingRequest& request);
void put_object_tagging(Service& service, const PutTaggingRequest& request);
void put_object_retention(Service& service, const RetentionRequest& request);
void put_object_legal_hold(Service& service, const LegalHoldRequest& request);

// Resumes a reply that breaks off, on the same version, and checks a whole object against its checksum if it has one.
// `begin` is told once, before any bytes, how many will come if the server says. It ignores request.progress.
// If `settled` is not null, it describes the version to read, and stands in for the request's conditions.
GetResult get_object(Service& service, const GetRequest& request, const ObjectInfo* settled,
                     const std::function<void(std::optional<uint64_t> length)>& begin, const Sink& sink);

MultipartUpload create_multipart_upload(Service& service, const CreateUploadRequest& request);
// Throws Error if S3 has none of that name.
layout::Algorithm checksum_algorithm(const UploadPartRequest& request);
Part upload_part(Service& service, const UploadPartRequest& request, std::span<const std::byte> bytes);
CompleteUploadResult complete_multipart_upload(Service& service, const CompleteUploadRequest& request);
void abort_multipart_upload(Service& service, const MultipartUpload& upload, const RetryOptions& retry = {});

// Aborts its upload unless that was completed.
class OwnedUpload {
 public:
  OwnedUpload(Service& service, const CreateUploadRequest& request)
      : service_(service), stop_(request.stop), upload_(create_multipart_upload(service, request)) {}
  OwnedUpload(Service& service, const PutRequest& whole)
      : OwnedUpload(service, CreateUploadRequest{whole.bucket, whole.key, whole.attributes, whole.stop, whole.tags,
                                                 whole.lock, whole.encryption}) {}
  OwnedUpload(const OwnedUpload&) = delete;
  OwnedUpload& operator=(const OwnedUpload&) = delete;
  ~OwnedUpload();

  const MultipartUpload& get() const { return upload_; }
  CompleteUploadResult complete(std::vector<Part> parts, const Conditions& conditions, const std::stop_token& stop);

 private:
  Service& service_;
  const std::stop_token stop_;
  const MultipartUpload upload_;
  bool completed_ = false;
};

}  // namespace crowfly::client::s3
