#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace crowfly::gateway::sql {

// What one column of one row holds.
struct Value {
  enum class Kind { null = 0, integer = 1, text = 2, bytes = 3 };  // Stored by number, in the change record.

  bool operator==(const Value&) const = default;

  Kind kind = Kind::null;
  int64_t integer = 0;
  std::string string;
};
using Values = std::vector<Value>;

// What a transaction did to one row, in all.
struct RowChange {
  enum class Kind { inserted = 0, updated = 1, deleted = 2 };  // Stored by number.

  bool operator==(const RowChange&) const = default;

  std::string table;
  Kind kind{};
  uint64_t columns = 0;  // A bit for each of `values`: the key's columns, and those that were set.
  Values values;
};

}  // namespace crowfly::gateway::sql
