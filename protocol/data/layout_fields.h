#pragma once

// The JSON of what several messages carry: layouts, keys and checksums.

#include "protocol/data/messages.h"
#include "protocol/json_codec.h"

namespace crowfly::protocol {

// Raw bytes, as base64. Absent when empty.
template <class Io>
void binary_field(Io& io, const char* name, std::string& raw) {
  std::string text = platform::to_base64(raw);
  io.optional(name, text);
  if constexpr (Io::kReading) {
    const auto decoded = platform::from_base64(text);
    if (!decoded) throw layout::FormatError(std::string("\"") + name + "\" must be base64");
    raw = *decoded;
  }
}

// A field that later releases use to change what the others mean, and that this one must find absent or "none".
template <class Io>
void none_field(Io& io, const char* name) {
  std::string value;
  io.optional(name, value);
  if (!value.empty() && value != "none")
    throw layout::UnsupportedError(std::string("this ") + name + " needs a later release");
}

// After the segments, whose flags it stands for.
template <class Io>
void cipher_field(Io& io, bool& is_encrypted, std::vector<layout::Segment>& segments) {
  std::string cipher(is_encrypted ? layout::kCipherName : "");
  io.optional("cipher", cipher);
  if constexpr (Io::kReading) {
    is_encrypted = cipher == layout::kCipherName;
    if (!is_encrypted) none_field(io, "cipher");
    for (layout::Segment& segment : segments) segment.is_encrypted = is_encrypted;
  }
}

template <class Io>
void key_fields(Io& io, std::string& key, std::vector<layout::Segment>& segments) {
  bool is_encrypted = !segments.empty() && segments.front().is_encrypted;
  cipher_field(io, is_encrypted, segments);
  binary_field(io, "data_key", key);
  if constexpr (Io::kReading) layout::validate_key(segments, key);
}

void fields(auto& io, ClusterState& cluster) {
  io.required("cluster", cluster.id);
  io.required("epoch", cluster.epoch);
}

void fields(auto& io, layout::BlobVersion& blob) {
  io.required("blob", blob.id);
  io.required("generation", blob.generation);
}

template <class Io>
void fields(Io& io, layout::Shard& shard) {
  io.required("device", shard.extent.device);
  io.required("first_block", shard.extent.first_block);
  io.required("blocks", shard.extent.blocks);
  std::string packed = layout::pack_checksums(shard.checksums);
  binary_field(io, "crc32c", packed);
  if constexpr (Io::kReading) shard.checksums = layout::unpack_checksums(packed);
  binary_field(io, "table_sha256", shard.table_digest);
  binary_field(io, "tags", shard.tags);
}

template <class Io>
void fields(Io& io, layout::Segment& segment) {
  none_field(io, "redundancy");
  CROWFLY_FIELDS(io.required, segment, offset, bytes);
  io.required("stripe_unit", segment.stripe_unit_bytes);
  io.required("chunk", segment.chunk_bytes);
  // Parity is a field of its own, so that a client which does not know it still reads the data shards.
  if constexpr (Io::kReading) {
    io.required("shards", segment.shards);
    const size_t data_shards = segment.shards.size();
    io.optional("parity", segment.shards);
    segment.parity = segment.shards.size() - data_shards;
  } else {
    io.required("shards", std::span(segment.shards).first(segment.data_shards()));
    if (segment.parity > 0) io.required("parity", std::span(segment.shards).last(segment.parity));
  }
}

void fields(auto& io, layout::Piece& piece) {
  CROWFLY_FIELDS(io.required, piece, object_offset, length);
  fields(io, piece.blob);
  CROWFLY_FIELDS(io.required, piece, blob_offset, segments);
  key_fields(io, piece.key, piece.segments);
}

template <class Io>
void fields(Io& io, layout::Checksum& checksum) {
  std::string algorithm(layout::name(checksum.algorithm));
  io.required("algorithm", algorithm);
  binary_field(io, "value", checksum.digest);
  if constexpr (Io::kReading) {
    const auto known = layout::s3_algorithm(algorithm);
    if (!known || layout::digest_bytes(*known) != checksum.digest.size())
      throw layout::FormatError("the checksum is not one of S3's");
    checksum.algorithm = *known;
  }
}

// What a commit says of one object.
template <class Io>
void written_fields(Io& io, auto& request) {
  io.required("segments", request.segments);
  key_fields(io, request.data_key, request.segments);
  io.required("checksum", request.checksum);
  io.optional("headers", request.headers);
  if constexpr (Io::kReading) {
    layout::validate(request.segments, layout::Stage::written);
    if (!request.segments.empty() && request.segments[0].offset != 0)
      throw layout::GeometryError("a blob must start at 0");
  }
}

void fields(auto& io, CommitReply& reply) {
  io.required("etag", reply.etag);
  io.optional("version_id", reply.version_id);
}

}  // namespace crowfly::protocol
