// Appending: a new version that has the current one's pieces, and one more.

#include "gateway/catalog/steps.h"
#include "platform/random.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

// An append writes a row for each piece, and so does the journal.
constexpr size_t kMaxPieces = 1'000;

std::optional<ObjectChecksum> joined_checksum(const Summary& head, const Summary& tail) {
  if (head.size == 0) return tail.checksum;
  if (!head.checksum || head.checksum->composite_parts > 0) return std::nullopt;
  if (tail.size == 0) return head.checksum;
  const layout::Checksum& first = head.checksum->value;
  if (!tail.checksum || !is_crc(first.algorithm) || first.algorithm != tail.checksum->value.algorithm)
    return std::nullopt;
  return ObjectChecksum{join(first, tail.checksum->value, tail.size)};
}

}  // namespace

void steps::check_append(sql::Transaction& db, const std::string& key, const std::optional<Version>& current,
                         uint64_t offset) {
  if (!current && offset > 0) throw no_such_key(key);
  if (!current) return;
  const Object& object = current->object;
  if (offset != object.summary.size) {
    throw Error(Code::invalid_write_offset,
                fmt::format("The write offset is {}, but must be the object's size, {}.", offset, object.summary.size));
  }
  if (object.parts < kMaxPieces && db.under(kPieces, object.row).size() < kMaxPieces) return;
  throw Error(
      Code::too_many_parts,
      "The object is made of 1,000 or more parts and appends, so it takes no more; write it anew in one piece.");
}

void steps::prepend_current(sql::Transaction& db, const Bucket& bucket, const Object& current, Object& object) {
  const uint64_t offset = current.summary.size;
  if (object.summary.size > layout::kMaxObjectBytes - offset)
    throw Error(Code::entity_too_large, "An object is at most 5 TiB.");
  std::vector<PieceRow> added = db.under(kPieces, object.row);
  db.erase_under(kPieces, object.row);
  for (PieceRow& piece : added) {
    piece.object_end += offset;
    db.insert(kPieces, piece);
  }
  if (bucket.versioning == Versioning::enabled || current.version != kNullVersion) {
    share_whole(db, object.row, {current.row});
  } else {  // It is about to be destroyed, so its blobs keep their counts.
    for (PieceRow& piece : db.under(kPieces, current.row)) {
      piece.row = object.row;
      db.insert(kPieces, piece);
    }
    db.erase_under(kPieces, current.row);
  }
  object.summary.checksum = joined_checksum(current.summary, object.summary);
  object.summary.size += offset;
  // Shaped like a multipart upload's, which tools know not to take for an MD5.
  object.summary.etag = platform::to_hex(platform::random_bytes(layout::digest_bytes(layout::Algorithm::md5))) + "-1";
  const Lock lock = object.metadata.lock;
  object.metadata = current.metadata;
  object.metadata.lock = lock;
  drop_origin(object.metadata.attributes);
}

}  // namespace crowfly::gateway
