#include "gateway/recovery/anchor.h"

#include "gateway/recovery/seal.h"
#include "layout/binary.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {

std::string encode_anchor(const MasterKey& key, const Anchor& anchor) {
  layout::BinaryWriter plain;
  plain.string(anchor.cluster.raw());
  plain.number(anchor.snapshot.number);
  plain.number(anchor.snapshot.taken_at.time_since_epoch().count());
  plain.string(anchor.snapshot.blob.id.raw());
  plain.number(anchor.snapshot.blob.generation);
  plain.string(layout::encode_placement(anchor.snapshot.segments));
  layout::BinaryWriter stored;
  stored.string(seal(key, plain.take()));
  return stored.take();
}

std::optional<Anchor> decode_anchor(const MasterKey& key, std::string_view area) try {
  const std::string_view sealed = layout::BinaryReader(area).string();
  if (sealed.empty()) return std::nullopt;
  const std::string plain = unseal(key, sealed);
  layout::BinaryReader in(plain);
  Anchor anchor{layout::ClusterId::from_raw(in.string())};
  anchor.snapshot.number = in.number();
  anchor.snapshot.taken_at = WallTime(std::chrono::milliseconds(in.number()));
  anchor.snapshot.blob.id = layout::BlobId::from_raw(in.string());
  anchor.snapshot.blob.generation = in.number();
  anchor.snapshot.segments = layout::decode_placement(in.string());
  return anchor;
} catch (const layout::FormatError& error) {
  throw BrokenSeal(std::string("cannot be read: ") + error.what());
}

}  // namespace crowfly::gateway
