#include "sdk/cli/record.h"

#include <nlohmann/json.hpp>

namespace crowfly::cli {

using nlohmann::ordered_json;

Record::Record() : fields_(std::make_unique<ordered_json>(ordered_json::object())) {}
Record::Record(const Record& other) : fields_(std::make_unique<ordered_json>(*other.fields_)) {}
Record::~Record() = default;

Record& Record::operator=(const Record& other) {
  if (this != &other) *fields_ = *other.fields_;
  return *this;
}

Record& Record::add(std::string_view name, ordered_json value) {
  (*fields_)[std::string(name)] = std::move(value);
  return *this;
}

Record& Record::text(std::string_view name, std::string_view value) { return add(name, value); }
Record& Record::flag(std::string_view name, bool value) { return add(name, value); }
Record& Record::count(std::string_view name, uint64_t value) { return add(name, value); }
Record& Record::real(std::string_view name, double value) { return add(name, value); }
Record& Record::record(std::string_view name, const Record& value) { return add(name, *value.fields_); }

Record& Record::records(std::string_view name, const std::vector<Record>& values) {
  ordered_json items = ordered_json::array();
  for (const Record& value : values) items.push_back(*value.fields_);
  return add(name, std::move(items));
}

Record Record::parse(std::string_view json) {
  Record parsed;
  *parsed.fields_ = ordered_json::parse(json);
  return parsed;
}

std::string Record::json() const {
  return fields_->dump(-1, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace);
}

}  // namespace crowfly::cli
