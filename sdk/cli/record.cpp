#include "sdk/cli/record.h"

#include <nlohmann/json.hpp>

namespace crowfly::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace

Record& Record::add(std::string_view name, std::string_view json) {
  fields_.append(fields_.empty() ? "" : ",").append(dump(name)).append(":").append(json);
  return *this;
}

Record& Record::text(std::string_view name, std::string_view value) { return add(name, dump(value)); }
Record& Record::count(std::string_view name, uint64_t value) { return add(name, dump(value)); }
Record& Record::real(std::string_view name, double value) { return add(name, dump(value)); }
Record& Record::record(std::string_view name, const Record& value) { return add(name, value.json()); }

Record& Record::records(std::string_view name, const std::vector<Record>& values) {
  std::string items;
  for (const Record& value : values) items.append(items.empty() ? "" : ",").append(value.json());
  return add(name, '[' + items + ']');
}

Record Record::parse(std::string_view json) {
  const std::string text = dump(Json::parse(json));
  Record parsed;
  parsed.fields_ = text.substr(1, text.size() - 2);
  return parsed;
}

}  // namespace crowfly::cli
