#pragma once

#include <functional>

#include "gateway/catalog/records.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

class Database;
class RecentUses;

// Buckets, objects and multipart uploads.
class ObjectCatalog {
 public:
  ObjectCatalog(Database& database, RecentUses& uses) : database_(database), uses_(uses) {}

  // Buckets.
  Future<bool> create_bucket(NewBucket bucket);  // False if its tenant has it already.
  Future<Bucket> find_bucket(BucketName name);
  Future<std::vector<Bucket>> list_buckets(std::optional<TenantId> tenant, std::string prefix, std::string after,
                                           size_t limit, std::function<bool(const Bucket&)> is_wanted);
  Future<> delete_bucket(BucketName name);
  // Small documents that the catalog keeps for a bucket, and does not read. Putting nothing removes one.
  Future<std::optional<std::string>> get_setting(BucketName bucket, std::string name);
  Future<> put_setting(BucketName bucket, std::string name, std::optional<std::string> value);
  Future<> set_versioning(BucketName bucket, Versioning versioning);
  Future<> set_object_lock(BucketName bucket, std::optional<DefaultRetention> retention);  // For good.
  Future<LifecycleRules> lifecycle(BucketName bucket);
  Future<> set_lifecycle(BucketName bucket, LifecycleRules rules);

  // Objects. In a cache bucket, resolving one counts as a use, as resolve_batch() does.
  Future<Resolved> resolve(ObjectName name, Selection selection, bool with_layout);
  Future<ObjectParts> object_parts(ObjectName name, uint32_t after, size_t limit);
  // `render` appends an object to the text, on another thread.
  Future<RenderedListing> list_objects(ListQuery query, std::function<void(const ListedObject&, std::string&)> render);
  Future<Listing<ListedVersion>> list_versions(ListQuery query);
  // Refuses now what commit() would refuse now.
  Future<PartRules> check_write(Destination destination, WriteCondition condition, Lock lock, uint64_t bytes);
  Future<Stored> commit(Commit commit);
  Future<std::vector<Renamed>> rename_objects(Renames renames);  // All or none.
  // One that is refused does not stop the others. Each is whole, but objects of many parts take several transactions.
  Future<std::vector<Deleted>> delete_objects(BucketName bucket, std::vector<Deletion> deletions,
                                              bool bypass_governance);
  // Each returns the version that it changed, as a reply shows it.
  Future<std::optional<VersionId>> set_tags(ObjectName name, Fields tags);
  Future<std::optional<VersionId>> set_retention(ObjectName name, std::optional<Retention> retention,
                                                 bool bypass_governance);
  Future<std::optional<VersionId>> set_legal_hold(ObjectName name, bool is_on);

  // Multipart uploads.
  Future<Upload> create_upload(BucketName bucket, Upload upload);  // Returns it with its id.
  Future<Listing<Upload>> list_uploads(ListQuery query);
  Future<PartList> list_parts(Destination upload, uint32_t after, size_t limit);
  // Fails if any of the parts has been replaced.
  Future<Stored> complete_upload(Destination upload, std::vector<Part> parts, Summary summary,
                                 WriteCondition condition);
  Future<> abort_upload(Destination upload);

  // Readers' batches. The replies' `lease` and `cluster` are left for the caller.
  Future<protocol::BatchReply> resolve_batch(BucketName bucket, std::vector<std::string> keys, BatchFilter filter = {});
  Future<ListedBatch> list_batch(ListQuery query, BatchFilter filter = {});

 private:
  Database& database_;
  RecentUses& uses_;
};

}  // namespace crowfly::gateway
