#pragma once

// The layout protocol's routes, as calls.

#include <string>
#include <string_view>

#include "protocol/data/messages.h"
#include "sdk/client/direct/fallbacks.h"
#include "sdk/client/s3/service.h"

namespace crowfly::client {

// Throws Error, or FallbackNeeded for what only a later release can read.
template <class Message>
Message decode_reply(std::string_view body, Message (*decode)(std::string_view) = protocol::decode<Message>) try {
  return decode(body);
} catch (const layout::UnsupportedError& error) {
  throw FallbackNeeded(FallbackNeeded::Reason::declined, error.what());
} catch (const layout::FormatError& error) {
  throw Error(ErrorKind::protocol, std::string("the gateway's reply is not valid: ") + error.what());
}

HttpReply post_json(Service& service, std::string_view route, const std::string& json, const std::string& subject,
                    const RetryOptions& retry, Effect effect, Headers headers);

template <class Message>
HttpReply post(Service& service, std::string_view route, const Message& message, const std::string& subject,
               const RetryOptions& retry, Effect effect = Effect::none, Headers headers = {}) {
  std::string json;
  try {
    json = protocol::encode(message);
  } catch (const layout::FormatError& error) {
    throw Error(ErrorKind::invalid_argument, subject + ": " + error.what());
  }
  return post_json(service, route, json, subject, retry, effect, std::move(headers));
}

// A denial that plain S3 would not meet too, since it names no action.
bool lacks_direct_access(const Error& error);

// The body of a GET. Throws FallbackNeeded if the server is not Crowfly, or denies this key the route.
std::string get_route(Service& service, std::string_view route, const RetryOptions& retry,
                      Credentials* signed_with = nullptr);

}  // namespace crowfly::client
