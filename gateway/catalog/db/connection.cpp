#include "gateway/catalog/db/connection.h"

#include <endian.h>

namespace crowfly::gateway::sql {

Values Rows::values(const std::vector<Value::Kind>& kinds) const {
  Values all(kinds.size());
  for (int column = 0; column < std::ssize(kinds); ++column) {
    if (is_null(column)) continue;
    all[column].kind = kinds[column];
    if (kinds[column] == Value::Kind::integer) {
      all[column].integer = integer(column);
    } else {
      all[column].string = view(column);
    }
  }
  return all;
}

// Big-endian, so that keys of numbers sort as the numbers do.
std::string key_of(const Values& values, size_t count) {
  std::string key;
  for (size_t i = 0; i < std::min(count, values.size()); ++i) {
    const uint64_t head = htobe64(values[i].integer + values[i].string.size());
    key.append(reinterpret_cast<const char*>(&head), sizeof head).append(values[i].string);
  }
  return key;
}

}  // namespace crowfly::gateway::sql
