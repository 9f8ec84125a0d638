#pragma once

// A file for each family. route_table.cpp says which requests reach them.

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

class XmlElement;

// buckets.cpp
Task<> list_buckets(Call& call);
Task<> create_bucket(Call& call);
Task<> head_bucket(Call& call);
Task<> get_bucket_location(Call& call);
Task<> delete_bucket(Call& call);

// reading.cpp
Task<> get_object(Call& call);  // And HEAD.

// inspection.cpp
Task<> get_object_attributes(Call& call);
Task<> list_object_annotations(Call& call);

// writing.cpp
Task<> put_object(Call& call);
Task<> upload_part(Call& call);

// copy.cpp
Task<> copy_object(Call& call);
Task<> upload_part_copy(Call& call);
ObjectName copy_source_in(std::string_view header);  // A bad one is thrown as Error.

// deletion.cpp
Task<> delete_object(Call& call);
Task<> delete_objects(Call& call);

// listing.cpp
Task<> list_objects(Call& call);
Task<> list_objects_v2(Call& call);
// ListObjectsV2's continuation token for what follows a key or prefix, and back. A bad one is thrown as Error.
std::string token_after(std::string_view last);
std::string parse_token(std::string_view parameter, std::string_view token);
Task<> list_object_versions(Call& call);
Task<> list_multipart_uploads(Call& call);

// multipart.cpp
Task<> create_multipart_upload(Call& call);
Task<> complete_multipart_upload(Call& call);
Task<> abort_multipart_upload(Call& call);
Task<> list_parts(Call& call);
// The upload that a request names, with its part if it names one.
Destination upload_of(const Call& call);
void describe_upload(XmlElement& element, const Upload& upload, const access::Account& owner);

// versions.cpp
Task<> get_bucket_versioning(Call& call);
Task<> put_bucket_versioning(Call& call);

// locks.cpp
Task<> get_object_lock_configuration(Call& call);
Task<> put_object_lock_configuration(Call& call);
Task<> get_object_retention(Call& call);
Task<> put_object_retention(Call& call);
Task<> get_object_legal_hold(Call& call);
Task<> put_object_legal_hold(Call& call);

// tags.cpp
Task<> get_object_tagging(Call& call);
Task<> put_object_tagging(Call& call);
Task<> delete_object_tagging(Call& call);
Task<> get_bucket_tagging(Call& call);
Task<> put_bucket_tagging(Call& call);
Task<> delete_bucket_tagging(Call& call);

// lifecycle.cpp
Task<> get_bucket_lifecycle(Call& call);
Task<> put_bucket_lifecycle(Call& call);
Task<> delete_bucket_lifecycle(Call& call);

// post_object.cpp
Task<> post_object(Call& call);

// cors.cpp
Task<> get_bucket_cors(Call& call);
Task<> put_bucket_cors(Call& call);
Task<> delete_bucket_cors(Call& call);
Task<> preflight(Call& call);
// To the reply of any other request that has an Origin.
Task<> add_cors_headers(Call& call);

// acl.cpp
Task<> get_bucket_acl(Call& call);
Task<> put_bucket_acl(Call& call);
Task<> get_object_acl(Call& call);
Task<> put_object_acl(Call& call);

// ownership.cpp
Task<> get_bucket_ownership_controls(Call& call);
Task<> put_bucket_ownership_controls(Call& call);
Task<> delete_bucket_ownership_controls(Call& call);
Task<> get_public_access_block(Call& call);
Task<> put_public_access_block(Call& call);
Task<> delete_public_access_block(Call& call);

// policies.cpp
Task<> get_bucket_policy(Call& call);
Task<> get_bucket_policy_status(Call& call);
Task<> put_bucket_policy(Call& call);
Task<> delete_bucket_policy(Call& call);

// encryption.cpp
Task<> get_bucket_encryption(Call& call);
Task<> put_bucket_encryption(Call& call);
Task<> delete_bucket_encryption(Call& call);

// unconfigured.cpp
Task<> get_bucket_website(Call& call);
Task<> get_bucket_replication(Call& call);
Task<> get_bucket_logging(Call& call);
Task<> get_bucket_notification(Call& call);
Task<> get_bucket_accelerate(Call& call);
Task<> get_bucket_request_payment(Call& call);

// direct_reading.cpp
Task<> list_devices(Call& call);
Task<> get_batch(Call& call);
Task<> list_batch(Call& call);
Task<> renew(Call& call);
Task<> hold(Call& call);
Task<> report_damage(Call& call);

// direct_writing.cpp
Task<> reserve(Call& call);
Task<> extend(Call& call);
Task<> commit(Call& call);
Task<> reserve_batch(Call& call);
Task<> commit_batch(Call& call);
Task<> release(Call& call);

// tenants.cpp
Task<> list_tenants(Call& call);
Task<> create_tenant(Call& call);
Task<> set_tenant(Call& call);
Task<> delete_tenant(Call& call);
Task<> list_usage(Call& call);
Task<> set_quota(Call& call);
Task<> read_audit_log(Call& call);

// access_keys.cpp
Task<> list_keys(Call& call);
Task<> create_key(Call& call);
Task<> set_key(Call& call);
Task<> rotate_key(Call& call);
Task<> delete_key(Call& call);

// pools.cpp
Task<> list_pools(Call& call);
Task<> create_pool(Call& call);
Task<> extend_pool(Call& call);
Task<> delete_pool(Call& call);

// admin.cpp
Task<> status(Call& call);
Task<> list_quarantine(Call& call);
Task<> release_quarantine(Call& call);
Task<> check_catalog(Call& call);
Task<> set_redundancy(Call& call);
Task<> change_device(Call& call);
Task<> add_device(Call& call);
Task<> begin_scrub(Call& call);
Task<> list_lost(Call& call);
Task<> take_snapshot(Call& call);
Task<> send_backup(Call& call);
Task<> move_catalog(Call& call);
Task<> resume_writes(Call& call);

}  // namespace crowfly::gateway::api
