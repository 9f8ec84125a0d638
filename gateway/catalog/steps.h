#pragma once

// The steps that several of the catalog's operations share. Each runs inside its caller's transaction.

#include <set>
#include <string>

#include "gateway/catalog/records.h"
#include "gateway/catalog/sqlite.h"

namespace crowfly::gateway::steps {

// buckets.cpp
layout::BucketId bucket_id(sql::Connection& db, const std::string& name);
Error no_such_bucket(const std::string& name);
std::optional<std::string> get_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name);
void put_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name,
                 const std::optional<std::string>& value);

// blobs.cpp
void add_blob(sql::Connection& db, const NewBlob& blob);  // With one reference.
void add_reference(sql::Connection& db, const layout::BlobId& blob);
void drop_reference(sql::Connection& db, const layout::BlobId& blob);

// rows.cpp
layout::RowId new_row(sql::Connection& db);
layout::RowId store_content(sql::Connection& db, const Commit& commit);
void drop_row(sql::Connection& db, layout::RowId row);

// objects.cpp
Summary commit(sql::Connection& db, const Commit& commit);
// Returns the checksum algorithm that a part must have, if any.
std::optional<layout::Algorithm> check_destination(sql::Connection& db, const Destination& destination,
                                                   const WriteCondition& condition);
void put_object(sql::Connection& db, layout::BucketId bucket, const std::string& key, const Object& object,
                const WriteCondition& condition);

// uploads.cpp
Upload find_upload(sql::Connection& db, layout::BucketId bucket, const Destination& destination);
void put_part(sql::Connection& db, const Upload& upload, const Part& part);
void drop_upload(sql::Connection& db, layout::BucketId bucket, const std::string& key, const std::string& id);

// reservations.cpp
void check_room(sql::Connection& db, uint64_t bytes);  // Throws if they surely will not fit.
std::set<layout::DeviceId> devices_with_controllers(sql::Connection& db, const ReservationId& reservation);
void end_reservation(sql::Connection& db, const ReservationId& reservation, const std::set<layout::DeviceId>& in_doubt);

}  // namespace crowfly::gateway::steps
