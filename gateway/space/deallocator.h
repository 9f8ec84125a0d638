#pragma once

#include "gateway/catalog/space/space_catalog.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// Tells devices of reclaimed blocks, so that flash need not keep them and a file gives them back. It does a bounded
// batch for each device that is up.
Task<> deallocate_reclaimed(SpaceCatalog& catalog, Arenas& arenas);

}  // namespace crowfly::gateway
