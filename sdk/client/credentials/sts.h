#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sdk/client/credentials/source.h"

namespace crowfly::client::credentials {

struct Role {
  std::string arn;
  std::string session_name;  // Empty for one that is made up.
  std::string external_id;
  std::optional<uint64_t> duration_seconds;
  std::string sts_url;  // Empty if none is configured.
};

// These throw Error if the role's sts_url will not do.

// Calls AssumeRole, signed with the parent's keys. Without an sts_url it asks the client's own endpoints, which are
// where a gateway serves STS.
std::shared_ptr<Source> assumed_role(const Role& role, std::function<Credentials(const Caller&)> parent);

// Calls AssumeRoleWithWebIdentity with what the file holds at the time.
std::shared_ptr<Source> web_identity(const Role& role, const std::string& token_path);

}  // namespace crowfly::client::credentials
