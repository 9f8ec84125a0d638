#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::cli {

// A JSON object, built a field at a time. Its text is one line of printable ASCII.
class Record {
 public:
  Record();
  Record(const Record& other);
  Record& operator=(const Record& other);
  ~Record();

  Record& text(std::string_view name, std::string_view value);
  Record& text_if_any(std::string_view name, std::string_view value) {
    return value.empty() ? *this : text(name, value);
  }
  Record& flag(std::string_view name, bool value);
  Record& count(std::string_view name, uint64_t value);
  Record& real(std::string_view name, double value);
  Record& record(std::string_view name, const Record& value);
  Record& records(std::string_view name, const std::vector<Record>& values);

  static Record parse(std::string_view json);  // Requires an object.
  std::string json() const;

 private:
  Record& add(std::string_view name, nlohmann::ordered_json value);

  // Behind a pointer, so that the commands do not compile the JSON library.
  const std::unique_ptr<nlohmann::ordered_json> fields_;
};

}  // namespace crowfly::cli
