// What RenameObject and the route for many renames share. Faults are thrown as Error.
#pragma once

#include "gateway/api/call.h"
#include "gateway/catalog/records.h"

namespace crowfly::gateway::api {

struct Rename {
  std::string source;
  std::string key;
  Fields headers;  // With its conditions.
};

// In the bucket of the call's rules. It authorises them in the transaction that makes them. `token` may be empty.
Task<std::vector<Renamed>> rename_all(Call& call, std::vector<Rename> renames, std::string token);

}  // namespace crowfly::gateway::api
