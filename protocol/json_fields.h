#pragma once

// Reads and writes JSON from one description of each struct: a `fields(io, value)` overload that names its members.

#include <boost/preprocessor.hpp>
#include <chrono>
#include <concepts>
#include <limits>
#include <map>
#include <string>
#include <type_traits>

#include "layout/ids.h"
#include "protocol/json.h"

namespace crowfly::protocol {

using TimePoint = std::chrono::system_clock::time_point;  // It travels as milliseconds since 1970.

// It travels as a count of its own unit.
template <class Value>
concept Duration = std::same_as<Value, std::chrono::duration<typename Value::rep, typename Value::period>>;

class JsonWriter {
 public:
  static constexpr bool kReading = false;

  template <class Value>
  void required(const char* name, const Value& value) {
    object_[name] = write(value);
  }
  template <class Value>
  void optional(const char* name, const Value& value) {
    if constexpr (requires { value.empty(); }) {
      if (!value.empty()) required(name, value);
    } else if (value != Value{}) {
      required(name, value);
    }
  }

  template <class Value>
  static Json write(const Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      return number(value);
    } else if constexpr (std::is_integral_v<Value> || std::is_same_v<Value, std::string> ||
                         std::is_same_v<Value, std::map<std::string, std::string>>) {
      return value;
    } else if constexpr (Duration<Value>) {
      return value.count();
    } else if constexpr (std::is_same_v<Value, TimePoint>) {
      return write(std::chrono::floor<std::chrono::milliseconds>(value.time_since_epoch()));
    } else if constexpr (requires { value.has_value(); }) {
      return value ? write(*value) : Json();
    } else if constexpr (requires { value.hex(); }) {
      return value.hex();
    } else if constexpr (requires { value.begin(); }) {
      Json array = Json::array();
      for (const auto& element : value) array.push_back(write(element));
      return array;
    } else {
      JsonWriter writer;
      fields(writer, const_cast<Value&>(value));  // A writer only reads it.
      return std::move(writer.object_);
    }
  }

 private:
  Json object_ = Json::object();
};

// Stricter than the library's own conversions, which turn -1 or 2.5 into an unsigned number without a word.
class JsonReader {
 public:
  static constexpr bool kReading = true;

  template <class Value>
  void required(const char* name, Value& value) {
    const auto field = object_->find(std::string_view(name));
    if (field == object_->end()) throw layout::FormatError(std::string("the field \"") + name + "\" is missing");
    read(*field, name, value);
  }
  template <class Value>
  void optional(const char* name, Value& value) {
    if (const auto field = object_->find(std::string_view(name)); field != object_->end()) read(*field, name, value);
  }

  template <class Value>
  static void read(const Json& json, const char* name, Value& value) {
    const auto expect = [name](bool right, const char* what) {
      if (!right) throw layout::FormatError(std::string("\"") + name + "\" must be " + what);
    };
    if constexpr (std::is_same_v<Value, bool>) {
      expect(json.is_boolean(), "true or false");
      value = json.get<bool>();
    } else if constexpr (std::is_integral_v<Value>) {
      constexpr uint64_t kMost = std::min<uint64_t>(std::numeric_limits<Value>::max(), INT64_MAX);
      expect(json.is_number_unsigned() && json.get<uint64_t>() <= kMost, "a whole number within its range");
      value = json.get<Value>();
    } else if constexpr (std::is_enum_v<Value>) {
      value = Value{read_as<std::underlying_type_t<Value>>(json, name)};
    } else if constexpr (Duration<Value>) {
      value = Value{read_as<uint32_t>(json, name)};
    } else if constexpr (std::is_same_v<Value, TimePoint>) {
      const std::chrono::milliseconds since(read_as<uint64_t>(json, name));
      expect(since <= std::chrono::floor<std::chrono::milliseconds>(TimePoint::duration::max()),
             "before the year 2262");
      value = TimePoint(since);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      expect(json.is_string(), "a string");
      value = json.get<std::string>();
    } else if constexpr (requires { value.has_value(); }) {
      if (!json.is_null()) read(json, name, value.emplace());
    } else if constexpr (requires { value.hex(); }) {
      value = Value::parse(read_as<std::string>(json, name));
    } else if constexpr (std::is_same_v<Value, std::map<std::string, std::string>>) {
      expect(json.is_object(), "an object");
      for (const auto& item : json.items()) read(item.value(), name, value[item.key()]);
    } else if constexpr (requires { value.begin(); }) {
      expect(json.is_array(), "an array");
      for (const Json& element : json) read(element, name, value.emplace_back());
    } else {
      expect(json.is_object(), "an object");
      JsonReader reader(json);
      fields(reader, value);
    }
  }

 private:
  explicit JsonReader(const Json& object) : object_(&object) {}

  template <class Value>
  static Value read_as(const Json& json, const char* name) {
    Value value{};
    read(json, name, value);
    return value;
  }

  const Json* object_;
};

// For members that travel under their own names. CROWFLY_FIELDS(io.required, page, entries, next) stands for
// io.required("entries", page.entries) and io.required("next", page.next).
#define CROWFLY_FIELDS(visit, value, ...) \
  BOOST_PP_SEQ_FOR_EACH(CROWFLY_FIELD, (visit, value), BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) static_assert(true)
#define CROWFLY_FIELD(unused, pair, member) \
  BOOST_PP_TUPLE_ELEM(0, pair)(BOOST_PP_STRINGIZE(member), BOOST_PP_TUPLE_ELEM(1, pair).member);

// An id that a public struct holds as its hex digits.
template <class Id, class Io>
void id_field(Io& io, const char* name, std::string& hex) {
  Id id = Io::kReading ? Id() : Id::parse(hex);
  io.required(name, id);
  if constexpr (Io::kReading) hex = id.hex();
}

}  // namespace crowfly::protocol
