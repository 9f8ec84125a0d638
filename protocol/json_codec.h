// Defines encode() and decode(), for the files that describe messages.
#pragma once

#include "protocol/codec.h"
#include "protocol/json_fields.h"

namespace crowfly::protocol {

// Measures a document before any of it is built, so that a small input cannot cost much memory or stack.
class JsonGauge : public nlohmann::json_sax<Json> {
 public:
  explicit JsonGauge(size_t bytes) : values_left_(bytes / kLeastBytesPerValue + kFreeValues) {}

  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t&) override { return count(); }
  bool string(string_t&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool key(string_t&) override { return true; }
  bool start_object(size_t) override { return descend(); }
  bool start_array(size_t) override { return descend(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    throw layout::FormatError("not valid JSON at byte " + std::to_string(position));
  }

 private:
  // Large messages are made of named fields, which take more than this.
  static constexpr size_t kLeastBytesPerValue = 10;
  static constexpr size_t kFreeValues = 20'000;

  bool count() {
    if (values_left_-- == 0)
      throw layout::FormatError("the JSON has too many values: over 20,000 and one for each 10 bytes");
    return true;
  }
  bool descend() {
    if (++depth_ > kMaxJsonDepth) throw layout::FormatError("the JSON is nested more than 16 deep");
    return count();
  }

  size_t values_left_;
  int depth_ = 0;
};

template <class Message>
std::string encode(const Message& message) try {
  return JsonWriter::write(message).dump(-1, ' ', /*ensure_ascii=*/true);
} catch (const Json::type_error&) {
  throw layout::FormatError("a key or header is not valid UTF-8");
}

template <class Message>
Message decode(std::string_view json) {
  JsonGauge gauge(json.size());
  Json::sax_parse(json, &gauge);
  Message message;
  JsonReader::read(Json::parse(json), "the message", message);
  return message;
}

#define CROWFLY_MESSAGE(Message)               \
  template std::string encode(const Message&); \
  template Message decode<Message>(std::string_view)  // NOLINT(bugprone-macro-parentheses): a type

}  // namespace crowfly::protocol
