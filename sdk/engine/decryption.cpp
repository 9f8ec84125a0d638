#include "sdk/engine/decryption.h"

#include <boost/endian/conversion.hpp>
#include <cstring>
#include <optional>

#include "sdk/engine/error.h"

namespace crowfly::engine {
namespace {

layout::Tag tag_of(const layout::Transfer& transfer, const TableCache::Table& table, uint64_t chunk) {
  constexpr size_t kWords = layout::kTagBytes / sizeof(uint32_t);
  layout::Tag tag{};
  auto* bytes = reinterpret_cast<unsigned char*>(tag.data());
  if (!table) std::memcpy(bytes, &transfer.shard().tags[chunk * tag.size()], tag.size());
  for (size_t word = 0; table && word < kWords; ++word) {
    const size_t index = transfer.segment->shard_chunks(transfer.shard_index) + chunk * kWords + word;
    boost::endian::store_little_u32(bytes + word * sizeof(uint32_t), (*table)[index]);
  }
  return tag;
}

}  // namespace

std::exception_ptr decrypt(const layout::Transfer& transfer, const TableCache::Table& table, uint64_t shard_offset,
                           std::span<const std::byte> chunks, std::byte* out, std::span<layout::Tag> tags,
                           layout::DeviceId device) try {
  using layout::kChunkBytes;
  std::optional<layout::Cipher> cipher;
  if (tags.empty()) {
    if (transfer.key.empty()) throw std::runtime_error("the blob is encrypted, and its layout has no key");
    cipher.emplace(transfer.key);
  } else if (out != chunks.data()) {
    std::memcpy(out, chunks.data(), chunks.size());
  }
  for (uint64_t at = 0; at < chunks.size(); at += kChunkBytes) {
    const layout::Tag tag = tag_of(transfer, table, (shard_offset + at) / kChunkBytes);
    const uint64_t number = transfer.segment->chunk_in_blob(transfer.shard_index, shard_offset + at);
    if (!cipher) {
      tags[(transfer.buffer_offset + (shard_offset + at - transfer.shard_offset)) / kChunkBytes] = tag;
    } else if (!cipher->decrypt(number, chunks.subspan(at, std::min<size_t>(kChunkBytes, chunks.size() - at)), tag,
                                out + at)) {
      throw std::runtime_error("chunk " + std::to_string(number) + " of blob " + transfer.blob->id.hex() +
                               " matches its checksum but not its authentication tag, so someone has altered it");
    }
  }
  return nullptr;
} catch (const std::runtime_error& error) {
  return std::make_exception_ptr(Error(Fault::corrupt, device, error.what()));
}

}  // namespace crowfly::engine
