#pragma once

#include "gateway/access/directory.h"
#include "gateway/catalog/catalog.h"
#include "gateway/cluster/device_events.h"

namespace crowfly::gateway::api {

// What requests are authenticated and authorised against. Handlers do not include this: they ask through authorise.h.
struct Authority {
  Catalog& catalog;
  access::Directory& directory;
  DeviceEvents& device_events;
};

}  // namespace crowfly::gateway::api
