#pragma once

// S3's operations. routing/route_table.cpp says which requests reach each.

#include "gateway/access/directory.h"
#include "gateway/access/in_flight_quota.h"
#include "gateway/api/call.h"
#include "gateway/monitoring/metrics.h"
#include "gateway/store/store.h"

namespace crowfly::gateway::api {

struct S3Services {
  ObjectCatalog& objects;
  AccessCatalog& access;
  Store& store;
  access::Directory& directory;
  access::InFlightQuota& in_flight;
  Metrics& metrics;
  protocol::ClusterState cluster;  // With `lease`, for a GET that is answered with a layout.
  std::chrono::milliseconds lease;
  std::string region;
  bool blocks_public_access = true;  // To new buckets.
};

using S3Handler = Task<>(Call& call, const S3Services& services);

// acl.cpp
S3Handler get_bucket_acl, put_bucket_acl, get_object_acl, put_object_acl;
// bucket_encryption.cpp
S3Handler get_bucket_encryption, put_bucket_encryption, delete_bucket_encryption;
// buckets.cpp
S3Handler list_buckets, create_bucket, head_bucket, get_bucket_location, delete_bucket, get_bucket_versioning,
    put_bucket_versioning;
// copy.cpp
S3Handler copy_object, upload_part_copy;
// cors.cpp
S3Handler preflight, get_bucket_cors, put_bucket_cors, delete_bucket_cors;
// deletion.cpp
S3Handler delete_object, delete_objects;
// inspection.cpp
S3Handler get_object_attributes, list_object_annotations;
// lifecycle.cpp
S3Handler get_bucket_lifecycle, put_bucket_lifecycle, delete_bucket_lifecycle;
// listing.cpp
S3Handler list_objects, list_objects_v2, list_object_versions, list_multipart_uploads;
// locks.cpp
S3Handler get_object_lock_configuration, put_object_lock_configuration, get_object_retention, put_object_retention,
    get_object_legal_hold, put_object_legal_hold;
// multipart.cpp
S3Handler create_multipart_upload, complete_multipart_upload, abort_multipart_upload, list_parts;
// ownership.cpp
S3Handler get_bucket_ownership_controls, put_bucket_ownership_controls, delete_bucket_ownership_controls,
    get_public_access_block, put_public_access_block, delete_public_access_block;
// policies.cpp
S3Handler get_bucket_policy, get_bucket_policy_status, put_bucket_policy, delete_bucket_policy;
// post_object.cpp
S3Handler post_object;
// reading.cpp
S3Handler get_object;  // And HEAD.
// rename.cpp
S3Handler rename_object;
// tags.cpp
S3Handler get_object_tagging, put_object_tagging, delete_object_tagging, get_bucket_tagging, put_bucket_tagging,
    delete_bucket_tagging;
// unconfigured.cpp
S3Handler get_bucket_website, get_bucket_replication, delete_unconfigured, get_bucket_logging, put_bucket_logging,
    get_bucket_notification, put_bucket_notification, get_bucket_accelerate, put_bucket_accelerate,
    get_bucket_request_payment, put_bucket_request_payment;
// writing.cpp
S3Handler put_object, upload_part;

// To the reply of any request but a preflight that has an Origin.
Task<bool> add_cors_headers(Call& call, const S3Services& services);

class XmlElement;

Actor actor_of(Call& call);               // It confirms before it commits.
Destination upload_of(const Call& call);  // With its part, if it names one.
void describe_upload(XmlElement& element, const Upload& upload, const access::Account& owner);

}  // namespace crowfly::gateway::api
