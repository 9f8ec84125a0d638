#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::cli {

// A JSON object, built a field at a time. Its text is one line of printable ASCII.
class Record {
 public:
  Record& text(std::string_view name, std::string_view value);
  Record& text_if_any(std::string_view name, std::string_view value) {
    return value.empty() ? *this : text(name, value);
  }
  Record& flag(std::string_view name, bool value) { return add(name, value ? "true" : "false"); }
  Record& count(std::string_view name, uint64_t value);
  Record& real(std::string_view name, double value);
  Record& record(std::string_view name, const Record& value);
  Record& records(std::string_view name, const std::vector<Record>& values);

  static Record parse(std::string_view json);  // Requires an object.
  std::string json() const { return '{' + fields_ + '}'; }

 private:
  Record& add(std::string_view name, std::string_view json);

  std::string fields_;
};

}  // namespace crowfly::cli
