#pragma once

#include <string>

#include "gateway/api/call.h"
#include "http/payload.h"

namespace crowfly::gateway::api {

// A call's body.
class Payload : public http::Payload {
 public:
  explicit Payload(Call& call, bool checksum_headers_apply = true)
      : http::Payload(call.exchange, call.headers, call.signature, checksum_headers_apply), call_(call) {}

  Call& call() const { return call_; }
  Task<Summary> summarise();  // In place of finish(), for a body that is stored.

 private:
  Call& call_;
};

inline constexpr size_t kMaxXmlBytes = 4 << 20;

// A whole XML or JSON body. The request is then authorised again, since the client may have taken its time.
Task<std::string> read_text(Payload& payload, size_t limit_bytes = kMaxXmlBytes);
Task<std::string> read_text(Call& call, size_t limit_bytes = kMaxXmlBytes);

}  // namespace crowfly::gateway::api
