#include "protocol/data/batch.h"

#include <utility>

#include "layout/stored_form.h"
#include "protocol/data/layout_fields.h"

namespace crowfly::protocol {
namespace {

constexpr uint64_t kPiecesForm = 1;
constexpr uint64_t kKeyedPiecesForm = 2;
constexpr uint64_t kLatestMilliseconds = INT64_MAX / 1'000'000;  // That a clock of nanoseconds can hold.

// Whatever follows these fields is a later release's.
BatchEntry read_entry(std::string_view record) {
  layout::BinaryReader in(record);
  BatchEntry entry;
  entry.key = in.string();
  entry.etag = in.string();
  entry.size = in.number(INT64_MAX);
  entry.modified_at = std::chrono::milliseconds(in.number(kLatestMilliseconds));
  entry.version_id = in.string();
  entry.row = layout::RowId{in.number()};
  entry.pieces = in.string();
  return entry;
}

}  // namespace

PackedObjects::PackedObjects(std::string bytes) : bytes_(std::move(bytes)) {
  if (bytes_.size() > kMaxReplyBytes) throw layout::FormatError("a batch is longer than 32 MiB");
  layout::BinaryReader in(bytes_);
  for (size_t start = 0; !in.at_end();) {
    if (starts_.size() == kMaxBatchObjects) throw layout::FormatError("a batch has more than 1,000 objects");
    const std::string_view record = in.string();
    read_entry(record);
    starts_.push_back(start);
    start = record.data() + record.size() - bytes_.data();
  }
}

void PackedObjects::add(const BatchEntry& entry) {
  layout::BinaryWriter record;
  record.string(entry.key);
  record.string(entry.etag);
  record.number(entry.size);
  record.number(std::clamp<int64_t>(entry.modified_at.count(), 0, kLatestMilliseconds));
  record.string(entry.version_id);
  record.number(number(entry.row));
  record.string(entry.pieces);
  layout::BinaryWriter framed;
  framed.string(record.take());
  starts_.push_back(bytes_.size());
  bytes_ += framed.take();
}

BatchEntry PackedObjects::operator[](size_t index) const {
  return read_entry(layout::BinaryReader(std::string_view(bytes_).substr(starts_.at(index))).string());
}

void fields(auto& io, BatchRequest& request) { CROWFLY_FIELDS(io.required, request, bucket, keys); }

template <class Io>
void fields(Io& io, ListRequest& request) {
  io.required("bucket", request.bucket);
  CROWFLY_FIELDS(io.optional, request, prefix, delimiter, start_after, continuation_token);
  // Its default is not 0, so a writer must not leave that out.
  if constexpr (Io::kReading) {
    io.optional("max_keys", request.max_keys);
  } else {
    io.required("max_keys", request.max_keys);
  }
}

template <class Io>
void fields(Io& io, BatchReply& reply) {
  fields(io, reply.cluster);
  CROWFLY_FIELDS(io.required, reply, bucket_id, feed);
  io.required("lease_ms", reply.lease);
  std::string packed = reply.objects.bytes();
  binary_field(io, "objects", packed);
  if constexpr (Io::kReading) reply.objects = PackedObjects(std::move(packed));
  CROWFLY_FIELDS(io.optional, reply, common_prefixes, next_continuation_token, priority);
}

CROWFLY_MESSAGE(BatchRequest);
CROWFLY_MESSAGE(ListRequest);
CROWFLY_MESSAGE(BatchReply);

std::string encode_raw(BatchReply reply) {
  const PackedObjects objects = std::exchange(reply.objects, {});
  return encode(reply) + '\n' + objects.bytes();
}

BatchReply decode_raw(std::string_view body) {
  const size_t end = body.find('\n');
  if (end == std::string_view::npos) throw layout::FormatError("a batch is cut short");
  auto reply = decode<BatchReply>(body.substr(0, end));
  reply.objects = PackedObjects(std::string(body.substr(end + 1)));
  return reply;
}

PiecePacker::PiecePacker(bool has_keys) : has_keys_(has_keys) {
  out_.number(has_keys ? kKeyedPiecesForm : kPiecesForm);
}

void PiecePacker::add(uint64_t length, const layout::BlobVersion& blob, uint64_t blob_offset,
                      std::string_view placement, std::string_view key) {
  out_.number(length);
  out_.string(blob.id.raw());
  out_.number(blob.generation);
  out_.number(blob_offset);
  out_.string(placement);
  if (has_keys_) out_.string(key);
}

layout::Layout unpack_layout(const BatchEntry& entry) {
  layout::BinaryReader in(entry.pieces);
  const uint64_t form = in.number();
  if (form != kPiecesForm && form != kKeyedPiecesForm)
    throw layout::UnsupportedError("this form of layout needs a later release");
  layout::Layout layout{entry.size, {}};
  for (uint64_t offset = 0; !in.at_end(); offset = layout.pieces.back().object_end()) {
    layout::Piece& piece = layout.pieces.emplace_back();
    piece.object_offset = offset;
    piece.length = in.number(layout::kMaxBlobBytes);
    piece.blob.id = layout::BlobId::from_raw(in.string());
    piece.blob.generation = in.number(INT64_MAX);
    piece.blob_offset = in.number(layout::kMaxBlobBytes);
    piece.segments = layout::decode_placement(in.string());
    if (form == kKeyedPiecesForm) piece.key = in.string();
    layout::validate_key(piece.segments, piece.key);
  }
  layout::validate(layout);
  if (!layout.covers(0, layout.size)) throw layout::GeometryError("the layout leaves out some bytes");
  return layout;
}

}  // namespace crowfly::protocol
