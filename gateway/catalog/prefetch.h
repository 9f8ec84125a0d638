#pragma once

// The rows that the batched operations want. On PostgreSQL, those of a whole batch come in a few round trips: one for
// what the requests name, and one more for each step from a row to the rows that it names.

#include "gateway/catalog/tables.h"

namespace crowfly::gateway::prefetch {

// The bucket, whose quotas bind it, and whatever is at the destination now.
void destination(sql::Transaction& db, const Destination& destination);
// Those, and all that replacing or deleting it would change.
void replacement(sql::Transaction& db, const Destination& destination);
void commit(sql::Transaction& db, const Commit& commit);  // Those, or all that appending to it would.
void version(sql::Transaction& db, const Destination& object,
             VersionId version);                        // As for replacement(), of one version.
bool sharing(sql::Transaction& db, layout::RowId row);  // Its pieces, parts and blobs. False if that is nothing new.
void dropping(sql::Transaction& db, layout::RowId row);
void cache_entry(sql::Transaction& db, layout::BucketId bucket, layout::RowId row);  // Once the bucket is known.
void allocation(sql::Transaction& db);
void reservation(sql::Transaction& db, const ReservationId& id);  // With its controllers.

}  // namespace crowfly::gateway::prefetch
