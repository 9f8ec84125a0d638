#pragma once

#include <cstdint>
#include <memory>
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

  bool gives(size_t column) const { return (columns >> column & 1) != 0; }
  Values given_values() const {
    Values given;
    for (size_t column = 0; column < row->size(); ++column) {
      if (gives(column)) given.push_back((*row)[column]);
    }
    return given;
  }

  std::string_view table;
  Kind kind{};
  uint64_t columns = 0;  // A bit for each of the key's columns, and for each that was set. The others mean nothing.
  std::shared_ptr<const Values> row;
};

}  // namespace crowfly::gateway::sql
