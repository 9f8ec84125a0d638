#pragma once

// What each device keeps beside its labels, to lead a restore to the newest snapshot.

#include "gateway/catalog/snapshot_records.h"
#include "gateway/recovery/master_key.h"

namespace crowfly::gateway {

struct Anchor {
  layout::ClusterId cluster;
  StoredSnapshot snapshot;
};

std::string encode_anchor(const MasterKey& key, const Anchor& anchor);
// From a label area without its label. Nothing if that has never had one. Throws BrokenSeal.
std::optional<Anchor> decode_anchor(const MasterKey& key, std::string_view area);

}  // namespace crowfly::gateway
