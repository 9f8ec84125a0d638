// Defines encode() and decode(), for the files that describe messages.
#pragma once

#include "protocol/codec.h"
#include "protocol/json_fields.h"

namespace crowfly::protocol {

template <class Message>
std::string encode(const Message& message) try {
  return JsonWriter::write(message).dump(-1, ' ', /*ensure_ascii=*/true);
} catch (const Json::type_error&) {
  throw layout::FormatError("a key or header is not valid UTF-8");
}

template <class Message>
Message decode(std::string_view json) {
  Message message;
  JsonReader::read(parse_json(json), "the message", message);
  return message;
}

#define CROWFLY_MESSAGE(Message)               \
  template std::string encode(const Message&); \
  template Message decode<Message>(std::string_view)  // NOLINT(bugprone-macro-parentheses): a type

}  // namespace crowfly::protocol
