#pragma once

// C++ values as columns. A std::string is TEXT, and a std::optional may be NULL, which otherwise reads as 0 or as
// empty. A tuple or a plain struct is its fields' columns, in order.

#include <boost/pfr/core.hpp>
#include <optional>
#include <string_view>
#include <tuple>

#include "gateway/catalog/db/value.h"

namespace crowfly::gateway::sql {

struct Blob : std::string {
  Blob() = default;
  Blob(std::string bytes) : std::string(std::move(bytes)) {}  // NOLINT(google-explicit-constructor)
};

// A BLOB that is not copied. From a query it is good until the next row, as a std::string_view is.
struct Bytes : std::string_view {
  Bytes() = default;
  Bytes(std::string_view bytes) : std::string_view(bytes) {}    // NOLINT(google-explicit-constructor)
  Bytes(const std::string& bytes) : std::string_view(bytes) {}  // NOLINT(google-explicit-constructor)
};

// Specialise it for a type that is packed into one column, with kKind, pack() and unpack().
template <class Type>
struct Packed;

template <class Type>
concept IsPacked = requires { Packed<Type>::kKind; };
template <class Type>
concept IsOptional = !IsPacked<Type> && std::is_same_v<Type, std::optional<typename Type::value_type>>;
template <class Type>
concept IsId = requires(Type id) { id.raw(); };
template <class Type>
concept IsTime = requires(Type time) { time.time_since_epoch(); };
template <class Type>
concept IsDuration = requires(Type duration) { duration.count(); };
template <class Type>
concept IsString = std::is_convertible_v<Type, std::string_view>;

// Null for a type of several columns.
template <class Type>
constexpr Value::Kind kind_of() {
  if constexpr (IsPacked<Type>) {
    return Packed<Type>::kKind;
  } else if constexpr (IsOptional<Type>) {
    return kind_of<typename Type::value_type>();
  } else if constexpr (std::is_integral_v<Type> || std::is_enum_v<Type> || IsTime<Type> || IsDuration<Type>) {
    return Value::Kind::integer;
  } else if constexpr (IsId<Type> || std::is_same_v<Type, Blob> || std::is_same_v<Type, Bytes>) {
    return Value::Kind::bytes;
  } else {
    return IsString<Type> ? Value::Kind::text : Value::Kind::null;
  }
}

template <class Type, class Visit>
void for_each_column(Type& whole, const Visit& visit) {
  if constexpr (kind_of<std::remove_const_t<Type>>() != Value::Kind::null) {
    visit(whole);
  } else if constexpr (std::is_aggregate_v<Type>) {
    boost::pfr::for_each_field(whole, [&](auto& field) { for_each_column(field, visit); });
  } else {
    std::apply([&](auto&... fields) { (for_each_column(fields, visit), ...); }, whole);
  }
}

template <class Type>
void append_column(OwnedValues& row, const Type& given) {
  if constexpr (IsPacked<Type>) {
    row.push_back({kind_of<Type>(), 0, Packed<Type>::pack(given)});
  } else if constexpr (IsOptional<Type>) {
    given ? append_column(row, *given) : row.push_back({});
  } else if constexpr (IsTime<Type>) {
    append_column(row, given.time_since_epoch());
  } else if constexpr (IsDuration<Type>) {
    append_column(row, given.count());
  } else if constexpr (IsId<Type>) {
    append_column(row, Bytes(given.raw()));
  } else if constexpr (IsString<Type>) {
    row.push_back({kind_of<Type>(), 0, given});
  } else {
    row.push_back({Value::Kind::integer, static_cast<int64_t>(given)});
  }
}

template <class Type>
Type from_value(const Value& value) {
  if constexpr (IsPacked<Type>) {
    return Packed<Type>::unpack(value.string);
  } else if constexpr (IsOptional<Type>) {
    return value.kind == Value::Kind::null ? Type() : Type(from_value<typename Type::value_type>(value));
  } else if constexpr (IsTime<Type>) {
    return Type(typename Type::duration(value.integer));
  } else if constexpr (IsId<Type>) {
    return Type::from_raw(value.string);
  } else if constexpr (IsString<Type>) {
    return Type(std::conditional_t<std::is_base_of_v<std::string, Type>, std::string, std::string_view>(value.string));
  } else {
    return static_cast<Type>(value.integer);
  }
}

template <class... Types>
std::vector<Value::Kind> kinds_of() {
  std::vector<Value::Kind> kinds;
  const std::tuple<Types...> sample;
  for_each_column(sample, [&]<class Field>(const Field& /*field*/) { kinds.push_back(kind_of<Field>()); });
  return kinds;
}

template <class... Types>
OwnedValues encode(size_t count, const Types&... given) {
  OwnedValues values(count);
  (for_each_column(given, [&](const auto& field) { append_column(values, field); }), ...);
  return values;
}

// `next` gives each column in turn, and is told its kind.
template <class Type, std::invocable<Value::Kind> Next>
Type decode(Next next) {
  Type whole{};
  for_each_column(whole, [&]<class Field>(Field& field) { field = from_value<Field>(next(kind_of<Field>())); });
  return whole;
}

template <class Type>
Type decode(const Values& row) {
  return decode<Type>([columns = row.begin()](Value::Kind /*kind*/) mutable { return columns.take(); });
}

}  // namespace crowfly::gateway::sql
