#include "gateway/catalog/db/connection.h"

#include <endian.h>

namespace crowfly::gateway::sql {

OwnedValues Rows::values(const std::vector<Value::Kind>& kinds) const {
  OwnedValues all(kinds.size());
  for (int column = 0; const Value::Kind kind : kinds) all.push_back(value(column++, kind));
  return all;
}

// Big-endian, so that keys of numbers sort as the numbers do.
std::string key_of(const Values& values, size_t count) {
  std::string key;
  for (auto next = values.begin(); count-- > 0 && next != values.end();) {
    const Value value = next.take();
    const uint64_t head = htobe64(value.integer + value.string.size());
    key.append(reinterpret_cast<const char*>(&head), sizeof head).append(value.string);
  }
  return key;
}

}  // namespace crowfly::gateway::sql
