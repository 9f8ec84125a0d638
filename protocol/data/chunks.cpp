#include "protocol/data/chunks.h"

#include <algorithm>
#include <bit>
#include <boost/endian/arithmetic.hpp>

#include "layout/plan.h"
#include "platform/text.h"
#include "protocol/json_codec.h"
#include "protocol/key_wrap.h"

namespace crowfly::protocol {
namespace {

using boost::endian::little_uint32_t;
using boost::endian::little_uint64_t;

constexpr std::string_view kPoolKeysPurpose = "pool keys";

struct QueryFields {
  little_uint32_t kind, tag, device;
  std::array<char, layout::BlobId::kBytes> blob;
  little_uint64_t generation, first_block;
  little_uint32_t offset, bytes;
};

struct AnswerFields {
  little_uint32_t kind, tag;
};

template <class Kind>
Kind chunk_message_kind(uint32_t number, Kind last) {
  if (number > static_cast<uint32_t>(last)) throw layout::FormatError("a message is of an unknown kind");
  return static_cast<Kind>(number);
}

bool is_sound(const ChunkRange& range) {
  constexpr uint64_t kMaxFirstBlock = uint64_t{1} << 48;
  return range.bytes > 0 && range.bytes <= layout::kMaxTransferBytes && range.bytes % layout::kBlockBytes == 0 &&
         range.offset % layout::kBlockBytes == 0 && range.first_block < kMaxFirstBlock;
}

}  // namespace

void fields(auto& io, PoolKeys& keys) { CROWFLY_FIELDS(io.required, keys, devices, current, accepted); }

void fields(auto& io, PoolKeyList& list) {
  io.required("cluster", list.cluster.id);
  io.required("epoch", list.cluster.epoch);
  io.required("period_ms", list.period);
  io.required("pools", list.pools);
}

void fields(auto& io, SealedPoolKeys& keys) { CROWFLY_FIELDS(io.required, keys, cluster, sealed); }

CROWFLY_MESSAGE(PoolKeyList);
CROWFLY_MESSAGE(SealedPoolKeys);

SealedPoolKeys SealedPoolKeys::of(const PoolKeyList& list, std::string_view secret_key) {
  return {list.cluster.id, platform::to_base64(wrap(secret_key, kPoolKeysPurpose, encode(list)))};
}

PoolKeyList SealedPoolKeys::open(std::string_view secret_key) const {
  const auto json = unwrap(secret_key, kPoolKeysPurpose, platform::from_base64(sealed).value_or(""));
  if (!json) throw layout::FormatError("the pool keys are damaged, or were not sealed for this access key");
  return decode<PoolKeyList>(*json);
}

const PoolKeys* PoolKeyList::of_device(layout::DeviceId device) const {
  for (const PoolKeys& pool : pools) {
    if (std::ranges::find(pool.devices, device) != pool.devices.end()) return &pool;
  }
  return nullptr;
}

ChunkQuery::Wire ChunkQuery::encode() const {
  return std::bit_cast<Wire>(QueryFields{static_cast<uint32_t>(kind), tag, number(range.device), range.blob.id.bytes,
                                         range.blob.generation, range.first_block, static_cast<uint32_t>(range.offset),
                                         range.bytes});
}

ChunkQuery ChunkQuery::decode(const Wire& wire) {
  const auto in = std::bit_cast<QueryFields>(wire);
  const ChunkRange range{.blob = {layout::BlobId{in.blob}, in.generation},
                         .device = layout::DeviceId{in.device.value()},
                         .first_block = in.first_block,
                         .offset = in.offset,
                         .bytes = in.bytes};
  const Kind kind = chunk_message_kind(in.kind, Kind::discard);
  if (kind != Kind::ping && !is_sound(range)) throw layout::FormatError("a range is not whole blocks, up to 1 MiB");
  return {kind, in.tag, range};
}

ChunkAnswer::Wire ChunkAnswer::encode() const {
  return std::bit_cast<Wire>(AnswerFields{static_cast<uint32_t>(kind), tag});
}

ChunkAnswer ChunkAnswer::decode(const Wire& wire) {
  const auto in = std::bit_cast<AnswerFields>(wire);
  return {chunk_message_kind(in.kind, Kind::failed), in.tag};
}

}  // namespace crowfly::protocol
