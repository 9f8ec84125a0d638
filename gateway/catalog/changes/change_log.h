#pragma once

#include "gateway/catalog/records.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

class Database;

// The numbered record of what each commit changed.
class ChangeLog {
 public:
  explicit ChangeLog(Database& database) : database_(database) {}

  Future<protocol::RenewReply> changes(protocol::RenewRequest request);

 private:
  Database& database_;
};

}  // namespace crowfly::gateway
