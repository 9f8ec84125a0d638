#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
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

// A row, or a statement's parameters. They share one block of memory, since a batch holds tens of thousands of rows.
class Values {
 public:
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
  Iterator begin() const { return {bytes_.data()}; }
  Iterator end() const { return {bytes_.data() + bytes_.size()}; }
  size_t size() const { return size_; }
  Value operator[](size_t column) const {  // It walks past those before.
    Iterator next = begin();
    for (; column > 0; --column) ++next;
    return *next;
  }

  void reserve(size_t columns) { bytes_.reserve(2 * kHeadBytes * columns); }
  void push_back(const Value& value) {
    std::array<char, kHeadBytes> head{static_cast<char>(value.kind)};
    const int64_t number = value.kind == Value::Kind::integer ? value.integer : std::ssize(value.string);
    std::memcpy(&head[1], &number, sizeof number);
    bytes_.append(head.data(), head.size());
    if (!value.string.empty()) bytes_ += value.string;
    ++size_;
  }

 private:
  static constexpr size_t kHeadBytes = 9;  // The kind, and then the integer or the string's length.

  std::string bytes_;
  size_t size_ = 0;
};

// What a transaction did to one row, in all.
struct RowChange {
  enum class Kind { inserted = 0, updated = 1, deleted = 2 };  // Stored by number.

  bool gives(size_t column) const { return (columns >> column & 1) != 0; }
  Values given_values() const {
    Values given;
    given.reserve(row->size());
    for (size_t column = 0; const Value value : *row) {
      if (gives(column++)) given.push_back(value);
    }
    return given;
  }

  std::string_view table;
  Kind kind{};
  uint64_t columns = 0;  // A bit for each of the key's columns, and for each that was set. The others mean nothing.
  std::shared_ptr<const Values> row;
};

}  // namespace crowfly::gateway::sql
