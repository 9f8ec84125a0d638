#include "crowfly/client.h"

#include "sdk/client/context.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/changing_key.h"
#include "sdk/client/transfer/open_object.h"
#include "sdk/client/transfer/put.h"
#include "sdk/client/transfer/rename.h"
#include "sdk/client/transfer/stream_upload.h"

namespace crowfly {

namespace s3 = client::s3;

std::string_view version() noexcept { return CROWFLY_VERSION; }

Client::Client(Config config) : context_(std::make_shared<client::Context>(std::move(config))) {}
Client::Client(std::shared_ptr<client::Context> context) noexcept : context_(std::move(context)) {}

std::vector<Bucket> Client::list_buckets() const { return s3::list_buckets(context_->service); }

void Client::create_bucket(const BucketRequest& request) const {
  s3::create_bucket(context_->service, request, context_->config.region);
}

void Client::delete_bucket(const BucketRequest& request) const { s3::delete_bucket(context_->service, request); }

ListResult Client::list_objects(const ListRequest& request) const {
  return s3::list_objects(context_->service, request);
}

ListVersionsResult Client::list_object_versions(const ListVersionsRequest& request) const {
  return s3::list_object_versions(context_->service, request);
}

ObjectInfo Client::head_object(const ObjectRequest& request) const {
  return s3::head_object(context_->service, request);
}

DeleteResult Client::delete_object(const ObjectRequest& request, const DeleteOptions& options) const {
  const client::ChangingKey changing(*context_, request.bucket, request.key);
  return s3::delete_object(context_->service, request, options);
}

DeleteObjectsResult Client::delete_objects(const DeleteObjectsRequest& request) const {
  std::list<client::ChangingKey> changing;
  for (const std::string& key : request.keys) changing.emplace_back(*context_, request.bucket, key);
  for (const ObjectToDelete& object : request.objects) changing.emplace_back(*context_, request.bucket, object.key);
  return s3::delete_objects(context_->service, request);
}

CopyResult Client::copy_object(const CopyRequest& request) const {
  const client::ChangingKey changing(*context_, request.bucket, request.key);
  return s3::copy_object(context_->service, request);
}

std::vector<CopyResult> Client::rename_objects(const RenameRequest& request) const {
  std::list<client::ChangingKey> changing;
  for (const Rename& rename : request.renames) {
    changing.emplace_back(*context_, request.bucket, rename.source_key);
    changing.emplace_back(*context_, request.bucket, rename.key);
  }
  return client::rename_objects(*context_, request);
}

Tags Client::get_object_tagging(const GetTaggingRequest& request) const {
  return s3::get_object_tagging(context_->service, request);
}

void Client::put_object_tagging(const PutTaggingRequest& request) const {
  const client::ChangingKey changing(*context_, request.bucket, request.key);
  s3::put_object_tagging(context_->service, request);
}

void Client::put_object_retention(const RetentionRequest& request) const {
  const client::ChangingKey changing(*context_, request.bucket, request.key);
  s3::put_object_retention(context_->service, request);
}

void Client::put_object_legal_hold(const LegalHoldRequest& request) const {
  const client::ChangingKey changing(*context_, request.bucket, request.key);
  s3::put_object_legal_hold(context_->service, request);
}

PutResult Client::put_object(const PutRequest& request, std::span<const std::byte> bytes) const {
  return client::put_buffer(*context_, request, bytes);
}

PutResult Client::put_object(const PutRequest& request, ConstGpuSpan bytes) const {
  return client::put_gpu_buffer(*context_, request, bytes);
}

PutResult Client::put_object(const PutRequest& request, const Source& source) const {
  return client::pump(source, std::make_unique<client::StreamUpload>(context_, request), request.size);
}

std::vector<PutResult> Client::put_objects(const PutObjectsRequest& request) const {
  return client::put_many(*context_, request);
}

void Client::forget(const std::string& bucket, const std::string& key) const { context_->layouts.forget(bucket, key); }

Reader Client::open(const ObjectRequest& request) const {
  return Reader(std::make_shared<client::OpenObject>(context_, request));
}

Writer Client::open_writer(const PutRequest& request) const {
  return Writer(std::make_shared<client::StreamUpload>(context_, request));
}

MultipartUpload Client::create_multipart_upload(const CreateUploadRequest& request) const {
  return s3::create_multipart_upload(context_->service, request);
}

Part Client::upload_part(const UploadPartRequest& request, std::span<const std::byte> bytes) const {
  return client::put_part(*context_, request, bytes);
}

CompleteUploadResult Client::complete_multipart_upload(const CompleteUploadRequest& request) const {
  const client::ChangingKey changing(*context_, request.upload.bucket, request.upload.key);
  return s3::complete_multipart_upload(context_->service, request);
}

void Client::abort_multipart_upload(const MultipartUpload& upload) const {
  s3::abort_multipart_upload(context_->service, upload);
}

}  // namespace crowfly
