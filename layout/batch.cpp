#include "layout/batch.h"

#include <utility>

#include "layout/stored_form.h"

namespace crowfly::layout {
namespace {

constexpr uint64_t kPiecesForm = 1;
constexpr uint64_t kKeyedPiecesForm = 2;
constexpr uint64_t kLatestMilliseconds = INT64_MAX / 1'000'000;  // That a clock of nanoseconds can hold.

// Whatever follows these fields is a later release's.
BatchEntry read_entry(std::string_view record) {
  BinaryReader in(record);
  BatchEntry entry;
  entry.key = in.string();
  entry.etag = in.string();
  entry.size = in.number(INT64_MAX);
  entry.modified_at = std::chrono::milliseconds(in.number(kLatestMilliseconds));
  entry.version_id = in.string();
  entry.row = RowId{in.number()};
  entry.pieces = in.string();
  return entry;
}

}  // namespace

PackedObjects::PackedObjects(std::string bytes) : bytes_(std::move(bytes)) {
  if (bytes_.size() > kMaxReplyBytes) throw FormatError("a batch is longer than 32 MiB");
  BinaryReader in(bytes_);
  for (size_t start = 0; !in.at_end();) {
    if (starts_.size() == kMaxBatchObjects) throw FormatError("a batch has more than 1,000 objects");
    const std::string_view record = in.string();
    read_entry(record);
    starts_.push_back(start);
    start = record.data() + record.size() - bytes_.data();
  }
}

void PackedObjects::add(const BatchEntry& entry) {
  BinaryWriter record;
  record.string(entry.key);
  record.string(entry.etag);
  record.number(entry.size);
  record.number(std::clamp<int64_t>(entry.modified_at.count(), 0, kLatestMilliseconds));
  record.string(entry.version_id);
  record.number(number(entry.row));
  record.string(entry.pieces);
  BinaryWriter framed;
  framed.string(record.take());
  starts_.push_back(bytes_.size());
  bytes_ += framed.take();
}

BatchEntry PackedObjects::operator[](size_t index) const {
  return read_entry(BinaryReader(std::string_view(bytes_).substr(starts_.at(index))).string());
}

std::string encode_raw(BatchReply reply) {
  const PackedObjects objects = std::exchange(reply.objects, {});
  return encode(reply) + '\n' + objects.bytes();
}

BatchReply decode_raw(std::string_view body) {
  const size_t end = body.find('\n');
  if (end == std::string_view::npos) throw FormatError("a batch is cut short");
  auto reply = decode<BatchReply>(body.substr(0, end));
  reply.objects = PackedObjects(std::string(body.substr(end + 1)));
  return reply;
}

PiecePacker::PiecePacker(bool has_keys) : has_keys_(has_keys) {
  out_.number(has_keys ? kKeyedPiecesForm : kPiecesForm);
}

void PiecePacker::add(uint64_t length, const BlobVersion& blob, uint64_t blob_offset, std::string_view placement,
                      std::string_view key) {
  out_.number(length);
  out_.string(blob.id.raw());
  out_.number(blob.generation);
  out_.number(blob_offset);
  out_.string(placement);
  if (has_keys_) out_.string(key);
}

Layout unpack_layout(const BatchEntry& entry) {
  BinaryReader in(entry.pieces);
  const uint64_t form = in.number();
  if (form != kPiecesForm && form != kKeyedPiecesForm)
    throw UnsupportedError("this form of layout needs a later release");
  Layout layout{entry.size, {}};
  for (uint64_t offset = 0; !in.at_end(); offset = layout.pieces.back().object_end()) {
    Piece& piece = layout.pieces.emplace_back();
    piece.object_offset = offset;
    piece.length = in.number(kMaxBlobBytes);
    piece.blob.id = BlobId::from_raw(in.string());
    piece.blob.generation = in.number(INT64_MAX);
    piece.blob_offset = in.number(kMaxBlobBytes);
    piece.segments = decode_placement(in.string());
    if (form == kKeyedPiecesForm) piece.key = in.string();
    validate_key(piece.segments, piece.key);
  }
  validate(layout);
  if (!layout.covers(0, layout.size)) throw GeometryError("the layout leaves out some bytes");
  return layout;
}

}  // namespace crowfly::layout
