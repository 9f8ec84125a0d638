#include "layout/parity.h"

#include <isa-l/erasure_code.h>

#include <cassert>

namespace crowfly::layout {
namespace {

constexpr size_t kTableBytesPerFactor = 32;

// Not ISA-L's gf_mul: OpenSSL has a function of that name, which wins where it is linked statically, as in the wheel.
uint8_t multiply(uint8_t left, uint8_t right) {
  unsigned product = 0;
  for (int bit = 7; bit >= 0; --bit) product = (product << 1) ^ (product >> 7) * 0x11D ^ (right >> bit & 1) * left;
  return product;
}

// A Cauchy matrix, so any `data_shards` rows can be solved. It does not depend on their number, so a segment that is
// cut short keeps its parity; and its first column is ones, so one data shard's parity is copies.
void append_row(std::vector<uint8_t>& rows, size_t shard, size_t data_shards) {
  const auto x = static_cast<uint8_t>(255 - (shard - data_shards));
  for (size_t column = 0; column < data_shards; ++column) {
    rows.push_back(shard < data_shards ? shard == column : multiply(x, gf_inv(x ^ column)));
  }
}

// ISA-L takes nothing as const.
uint8_t* raw(const void* bytes) { return static_cast<uint8_t*>(const_cast<void*>(bytes)); }
uint8_t** raw_list(const void* pointers) { return static_cast<uint8_t**>(const_cast<void*>(pointers)); }

}  // namespace

Coder::Coder(size_t sources, std::vector<uint8_t> rows)
    : sources_(sources), tables_(rows.size() * kTableBytesPerFactor) {
  ec_init_tables(sources, rows.size() / sources, rows.data(), tables_.data());
}

Coder Coder::for_parity(size_t data_shards, size_t parity_shards) {
  std::vector<uint8_t> rows;
  for (size_t index = 0; index < parity_shards; ++index) append_row(rows, data_shards + index, data_shards);
  return {data_shards, std::move(rows)};
}

Coder Coder::for_rebuilding(size_t data_shards, std::span<const size_t> sources, std::span<const size_t> wanted) {
  assert(sources.size() == data_shards);
  std::vector<uint8_t> known;
  for (const size_t shard : sources) append_row(known, shard, data_shards);
  std::vector<uint8_t> inverse(known.size());
  [[maybe_unused]] const int is_singular = gf_invert_matrix(known.data(), inverse.data(), data_shards);
  assert(is_singular == 0);
  std::vector<uint8_t> rows;
  for (const size_t shard : wanted) {
    const auto row = std::span(inverse).subspan(shard * data_shards, data_shards);
    rows.insert(rows.end(), row.begin(), row.end());
  }
  return {data_shards, std::move(rows)};
}

void Coder::add(size_t source, std::span<const std::byte> bytes, std::span<std::byte* const> outputs) const {
  assert(source < sources_ && outputs.size() * sources_ * kTableBytesPerFactor == tables_.size());
  ec_encode_data_update(bytes.size(), sources_, outputs.size(), source, raw(tables_.data()), raw(bytes.data()),
                        raw_list(static_cast<const void*>(outputs.data())));
}

void Coder::make(std::span<const std::byte* const> sources, size_t bytes, std::span<std::byte* const> outputs) const {
  assert(sources.size() == sources_ && outputs.size() * sources_ * kTableBytesPerFactor == tables_.size());
  ec_encode_data(bytes, sources_, outputs.size(), raw(tables_.data()),
                 raw_list(static_cast<const void*>(sources.data())),
                 raw_list(static_cast<const void*>(outputs.data())));
}

}  // namespace crowfly::layout
