#pragma once

#include "gateway/catalog/records.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

class Database;

// Tells readers which of a bucket's layouts have gone stale. The reply's `lease` and `cluster` are left for the caller.
class Feed {
 public:
  explicit Feed(Database& database) : database_(database) {}

  Future<protocol::RenewReply> renew(protocol::RenewRequest request);

 private:
  Database& database_;
};

}  // namespace crowfly::gateway
