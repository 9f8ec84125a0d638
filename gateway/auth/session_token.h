// Temporary keys (docs/operating/temporary-keys.md). A token holds all that there is to know of one, so nothing is
// stored.
#pragma once

#include "gateway/auth/keyring.h"
#include "protocol/sigv4.h"

namespace crowfly::gateway::auth {

struct Session {
  // With a new id and secret.
  static Session under(const sigv4::AccessKey& parent, std::string_view edition);

  // Whether the parent still has the secret that it had, in the same edition.
  bool is_under(const sigv4::AccessKey& parent, std::string_view edition) const;

  sigv4::AccessKey key;
  std::string parent_id;
  std::string parent_check;
  WallTime issued_at;
  WallTime expires_at;
  std::string role;  // These two are only labels.
  std::string name;
  std::string policy;  // Empty if it has none.
};

std::string seal_token(const Keyring& keyring, const Session& session);
// Nothing unless a gateway of this cluster made it.
std::optional<Session> open_token(const Keyring& keyring, std::string_view token);

}  // namespace crowfly::gateway::auth
