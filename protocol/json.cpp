#include "protocol/json.h"

#include <vector>

#include "layout/error.h"
#include "protocol/codec.h"

namespace crowfly::protocol {
namespace {

// The library's own hook for limits, a parser callback, takes quadratic time on an array of objects.
class BoundedBuilder final : public nlohmann::json_sax<Json> {
 public:
  BoundedBuilder(Json& root, size_t bytes) : next_(&root), values_left_(bytes / kLeastBytesPerValue + kFreeValues) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& value) override { return add(value); }
  bool key(string_t& name) override {
    next_ = &(*open_.back())[name];
    return true;
  }
  bool start_object(size_t /*size*/) override { return descend(Json::value_t::object); }
  bool start_array(size_t /*size*/) override { return descend(Json::value_t::array); }
  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    throw layout::FormatError("not valid JSON at byte " + std::to_string(position));
  }

 private:
  // Large messages are made of named fields, which take more than this.
  static constexpr size_t kLeastBytesPerValue = 10;
  static constexpr size_t kFreeValues = 20'000;

  bool add(Json value) {
    if (values_left_-- == 0)
      throw layout::FormatError("the JSON has too many values: over 20,000 and one for each 10 bytes");
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }
  bool descend(Json::value_t kind) {
    if (open_.size() == kMaxJsonDepth) throw layout::FormatError("the JSON is nested more than 16 deep");
    add(kind);
    open_.push_back(next_);
    return true;
  }
  bool ascend() {
    open_.pop_back();
    return true;
  }

  Json* next_;
  std::vector<Json*> open_;  // Only the last of them grows, so none moves.
  size_t values_left_;
};

}  // namespace

Json parse_json(std::string_view text) {
  Json root;
  BoundedBuilder builder(root, text.size());
  Json::sax_parse(text, &builder);
  return root;
}

}  // namespace crowfly::protocol
