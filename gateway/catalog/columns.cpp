#include "gateway/catalog/columns.h"

#include "layout/binary.h"

namespace crowfly::gateway {

std::string encode_attributes(const Fields& attributes) {
  layout::BinaryWriter out;
  for (const auto& [name, value] : attributes) {
    out.string(name);
    out.string(value);
  }
  return out.take();
}

Fields decode_attributes(std::string_view stored) {
  Fields attributes;
  for (layout::BinaryReader in(stored); !in.at_end();) {
    const std::string_view name = in.string();
    attributes.emplace_back(name, in.string());
  }
  return attributes;
}

std::string encode_checksum(const std::optional<ObjectChecksum>& checksum) {
  if (!checksum) return {};
  layout::BinaryWriter out;
  out.number(static_cast<uint64_t>(checksum->value.algorithm));
  out.number(checksum->composite_parts);
  out.string(checksum->value.digest);
  return out.take();
}

std::optional<ObjectChecksum> decode_checksum(std::string_view stored) {
  if (stored.empty()) return std::nullopt;
  layout::BinaryReader in(stored);
  ObjectChecksum checksum;
  checksum.value.algorithm = static_cast<layout::Algorithm>(in.number(UINT8_MAX));
  checksum.composite_parts = in.number(UINT32_MAX);
  checksum.value.digest = in.string();
  return checksum;
}

WallTime time_at(const sql::Query& row, int column) {
  return WallTime(std::chrono::milliseconds(row.number<int64_t>(column)));
}

Summary summary_at(const sql::Query& row, int first_column) {
  return {row.number(first_column), row.string(first_column + 1), decode_checksum(row.view(first_column + 3)),
          time_at(row, first_column + 2)};
}

Upload upload_at(const sql::Query& row) {
  Upload upload{row.string(0), row.string(1), time_at(row, 2)};
  if (row.number(3) != 0) upload.algorithm = row.number<layout::Algorithm>(3);
  upload.composite = row.number<bool>(4);
  return upload;
}

}  // namespace crowfly::gateway
