#pragma once

// The bodies of the routes under /_crowfly/, which the direct and admin families share.

#include "gateway/api/authorise.h"
#include "gateway/api/payload.h"
#include "platform/text.h"
#include "protocol/data/messages.h"

namespace crowfly::gateway::api {

template <class Message>
Task<Message> receive(Call& call) {
  const std::string body = co_await read_text(call, protocol::kMaxRequestBytes);
  if (call.need->is_audited) call.audit_detail = body;
  try {
    co_return protocol::decode<Message>(body);
  } catch (const layout::GeometryError& error) {
    throw Error(Code::invalid_layout, std::string("The layout is not valid: ") + error.what() + ".");
  } catch (const layout::UnsupportedError& error) {
    throw Error(Code::not_implemented, std::string("The message cannot be used: ") + error.what() + ".");
  } catch (const layout::FormatError& error) {
    throw Error(Code::malformed_json, std::string("The message is not valid: ") + error.what() + ".");
  }
}

// A body could carry what the URL of S3's own request could not.
inline void check_name(const std::string& field, std::string_view value) {
  constexpr size_t kMaxNameBytes = 32 << 10;
  if (value.size() <= kMaxNameBytes && platform::is_text(value)) return;
  throw Error(Code::invalid_argument, '"' + field + "\" must be at most 32 KiB, without NUL.");
}

template <class Message>
void respond(Call& call, const Message& message, Fields headers = {}) {
  headers.insert(headers.end(), {{"Content-Type", "application/json"}, {"Cache-Control", "no-store"}});
  call.respond({200, std::move(headers), protocol::encode(message)});
}

}  // namespace crowfly::gateway::api
