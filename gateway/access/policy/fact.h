#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gateway/error.h"

namespace crowfly::gateway::access {

// Something of a request that a condition can ask about.
struct Fact {
  enum class Kind {
    source_ip,
    secure_transport,
    time,  // In seconds since 1970, like every date.
    principal_account,
    principal_arn,
    access_key,
    resource_account,
    auth_type,
    signature_version,
    version_id,
    http_header,   // Of the request itself.
    write_header,  // Of the write, wherever it travels.
    listing,       // A parameter.
    existing_tag,
    request_tag,
    request_tag_keys,
    tls_version,
    signature_age,  // In milliseconds.
    payload_hash,
    principal_type,
    token_issue_time,
    is_aws_service,  // Never.
    creates_object,  // Unlike a part, or the start of an upload.
    lock_mode,
    lock_until,
    lock_days_left,
    legal_hold,
  };

  // By its condition key. Throws Error if it is not one that is evaluated.
  static Fact named(std::string_view key);

  bool is_date() const { return kind == Kind::time || kind == Kind::token_issue_time || kind == Kind::lock_until; }

  Kind kind{};
  std::string name;  // Of a header, a parameter or a tag.
};

// A fact's values. There is none if the request lacks it.
using Facts = std::function<std::vector<std::string>(const Fact&)>;

Error malformed_policy(const std::string& cause);

}  // namespace crowfly::gateway::access
