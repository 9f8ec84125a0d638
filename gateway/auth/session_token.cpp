#include "gateway/auth/session_token.h"

#include "gateway/auth/root_key.h"
#include "layout/binary.h"
#include "platform/text.h"

namespace crowfly::gateway::auth {
namespace {

constexpr uint64_t kTokenFormat = 1;

std::string check_of(const sigv4::AccessKey& parent, std::string_view edition, const sigv4::AccessKey& temporary) {
  constexpr size_t kBytes = 16;
  return sigv4::hmac_sha256(parent.secret, ("session " + temporary.id).append(edition)).substr(0, kBytes);
}

}  // namespace

Session Session::under(const sigv4::AccessKey& parent, std::string_view edition) {
  Session session{new_access_key(), parent.id};
  session.key.id.replace(0, 2, "CT");  // To tell it from a lasting key at a glance.
  session.parent_check = check_of(parent, edition, session.key);
  return session;
}

bool Session::is_under(const sigv4::AccessKey& parent, std::string_view edition) const {
  return platform::same_secret(parent_check, check_of(parent, edition, key));
}

std::string seal_token(const Keyring& keyring, const Session& session) {
  layout::BinaryWriter out;
  out.number(kTokenFormat);
  for (const WallTime time : {session.issued_at, session.expires_at}) out.number(time.time_since_epoch().count());
  for (const std::string* text : {&session.key.id, &session.key.secret, &session.parent_id, &session.parent_check,
                                  &session.role, &session.name, &session.policy}) {
    out.string(*text);
  }
  return platform::to_base64(keyring.seal(Keyring::Purpose::session, out.take()));
}

std::optional<Session> open_token(const Keyring& keyring, std::string_view token) try {
  const auto opened = keyring.unseal(Keyring::Purpose::session, platform::from_base64(token).value_or(""));
  if (!opened) return std::nullopt;
  layout::BinaryReader in(*opened);
  if (in.number() != kTokenFormat) return std::nullopt;
  Session session;
  for (WallTime* time : {&session.issued_at, &session.expires_at})
    *time = WallTime(std::chrono::milliseconds(in.number(INT64_MAX)));
  for (std::string* text : {&session.key.id, &session.key.secret, &session.parent_id, &session.parent_check,
                            &session.role, &session.name, &session.policy}) {
    *text = in.string();
  }
  return session;
} catch (const layout::FormatError&) {
  return std::nullopt;
} catch (const Error&) {  // It has been altered.
  return std::nullopt;
}

}  // namespace crowfly::gateway::auth
