#pragma once

#include <cstdint>
#include <cstring>
#include <memory_resource>
#include <string>
#include <vector>

namespace crowfly::gateway::sql {

// What one column of one row holds. It does not own its string.
struct Value {
  enum class Kind { null = 0, integer = 1, text = 2, bytes = 3 };  // Stored by number, in the change record.

  bool operator==(const Value&) const = default;

  Kind kind = Kind::null;
  int64_t integer = 0;
  std::string_view string;
};

inline std::string_view copy_into(std::pmr::memory_resource& arena, std::string_view bytes) {
  auto* copy = static_cast<char*>(arena.allocate(bytes.size() + 1, 1));
  return {copy, bytes.copy(copy, bytes.size())};
}

// A view of a row, or of a statement's parameters. They are packed together, since a batch holds very many rows.
struct Values {
  static constexpr size_t kHeadBytes = 9;  // Of each: its kind, and then its integer or its string's length.

  struct Iterator {
    Value operator*() const {
      const auto kind = static_cast<Value::Kind>(*at);
      int64_t number = 0;
      std::memcpy(&number, at + 1, sizeof number);
      return kind == Value::Kind::integer ? Value{kind, number} : Value{kind, 0, {at + kHeadBytes, size_t(number)}};
    }
    void operator++() { at += kHeadBytes + (**this).string.size(); }
    Value take() {
      const Value value = **this;
      ++*this;
      return value;
    }
    bool operator==(const Iterator&) const = default;

    const char* at;
  };

  bool operator==(const Values&) const = default;
  explicit operator bool() const { return size > 0; }
  Iterator begin() const { return {bytes.begin()}; }
  Iterator end() const { return {bytes.data() + bytes.size()}; }
  Value operator[](size_t column) const {  // It walks past those before.
    Iterator next = begin();
    for (; column > 0; --column) ++next;
    return *next;
  }

  std::string_view bytes;
  size_t size = 0;
};

class OwnedValues {
 public:
  explicit OwnedValues(size_t columns = 0) { bytes_.reserve(2 * Values::kHeadBytes * columns); }

  operator Values() const { return {bytes_, size_}; }  // NOLINT(google-explicit-constructor)
  size_t size() const { return size_; }

  void push_back(const Value& value) {
    const int64_t number = value.kind == Value::Kind::integer ? value.integer : std::ssize(value.string);
    bytes_ += static_cast<char>(value.kind);
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    if (!value.string.empty()) bytes_ += value.string;
    ++size_;
  }

 private:
  std::string bytes_;
  size_t size_ = 0;
};

inline Values copy_into(std::pmr::memory_resource& arena, const Values& values) {
  return {copy_into(arena, values.bytes), values.size};
}

// What a transaction did to one row, in all.
struct RowChange {
  enum class Kind { inserted = 0, updated = 1, deleted = 2 };  // Stored by number.

  bool gives(size_t column) const { return (columns >> column & 1) != 0; }
  OwnedValues given_values() const {
    OwnedValues given(row.size);
    for (size_t column = 0; const Value value : row) {
      if (gives(column++)) given.push_back(value);
    }
    return given;
  }

  std::string_view table;
  Kind kind{};
  uint64_t columns = 0;  // A bit for each of the key's columns, and for each that was set. The others mean nothing.
  Values row;
};

}  // namespace crowfly::gateway::sql
