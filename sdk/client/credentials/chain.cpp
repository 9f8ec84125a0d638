#include "sdk/client/credentials/chain.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "platform/process.h"
#include "platform/text.h"
#include "sdk/client/credentials/container.h"
#include "sdk/client/credentials/process.h"
#include "sdk/client/credentials/stray_characters.h"
#include "sdk/client/credentials/sts.h"

namespace crowfly::client::credentials {
namespace {

using Found = std::optional<Identity>;

constexpr size_t kMaxChainedRoles = 32;

template <class... Values>
[[noreturn]] void reject(fmt::format_string<Values...> message, Values&&... values) {
  throw Error(ErrorKind::invalid_argument, fmt::format(message, std::forward<Values>(values)...));
}

[[noreturn]] void reject_unsupported(const Profile& profile, std::string_view way) {
  reject(
      "the profile {0} uses {1}, which Crowfly does not support: use another profile, with credential_process = aws "
      "configure export-credentials --profile {0}",
      profile.name, way);
}

Identity fetched_from(std::shared_ptr<Source> source) {
  Identity identity;
  identity.source = std::move(source);
  return identity;
}

// An access key decides that these are the keys, even if it is empty or lacks its secret.
Found keys_in(const Settings& settings, const std::string& origin, const std::string& access_name = "aws_access_key_id",
              const std::string& secret_name = "aws_secret_access_key") {
  if (!settings.contains(access_name)) return std::nullopt;
  for (const std::string& name : {access_name, secret_name}) {
    if (!settings.contains(name) || settings.at(name).empty()) {
      const bool is_swallowed = settings.at(access_name).find('\n') != std::string::npos;
      reject("{} has no value for {}: {}", origin, name,
             is_swallowed ? "a line that is indented continues the one above it, so remove the indent"
                          : "give both keys, or neither");
    }
  }
  Identity identity;
  identity.keys.access_key = settings.at(access_name);
  identity.keys.secret_key = settings.at(secret_name);
  identity.keys.origin = origin;
  return identity;
}

Found keys_in_profile(const Profile& profile, const Settings& settings, const std::string& path) {
  Found found = keys_in(settings, fmt::format("the profile {} in {}", profile.name, path));
  const auto token =
      settings.find(settings.contains("aws_security_token") ? "aws_security_token" : "aws_session_token");
  if (found && token != settings.end()) found->keys.session_token = token->second;
  return found;
}

Found keys_in_variables() {
  using platform::variable;
  Identity identity;
  Credentials& keys = identity.keys;
  keys.access_key = variable("AWS_ACCESS_KEY_ID");
  if (keys.access_key.empty()) return std::nullopt;
  keys.secret_key = variable("AWS_SECRET_ACCESS_KEY");
  if (keys.secret_key.empty()) reject("AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY: set both, or neither");
  keys.session_token = variable("AWS_SECURITY_TOKEN");
  if (keys.session_token.empty()) keys.session_token = variable("AWS_SESSION_TOKEN");
  keys.origin = kEnvironment;
  if (const std::string time = variable("AWS_CREDENTIAL_EXPIRATION");
      !time.empty() && parse_expiry(time, "AWS_CREDENTIAL_EXPIRATION") <= platform::now()) {
    reject("the keys in the environment expired at {}, says AWS_CREDENTIAL_EXPIRATION: get new ones, or unset it",
           time);
  }
  return identity;
}

// Those of the EC2 tools, and of boto 2.
Found keys_in_legacy_files() {
  if (const auto named = variable_if_set("AWS_CREDENTIAL_FILE")) {
    const std::string path = expanded(*named);
    if (path.empty()) reject("AWS_CREDENTIAL_FILE is set but empty: unset it, or name a file");
    if (Found found = keys_in(parse_assignments(read_file(path)), path, "AWSAccessKeyId", "AWSSecretKey")) return found;
  }
  std::vector<std::string> paths{"/etc/boto.cfg", in_home(".boto")};
  if (const auto named = variable_if_set("BOTO_CONFIG")) paths.assign(1, expanded(*named));
  for (const std::string& path : paths) {
    if (Found found = keys_in(ConfigFile(path).contents.find("Credentials").value_or(Settings()), path)) return found;
  }
  return std::nullopt;
}

Found keys_of_container() {
  std::shared_ptr<Source> source = container_source();
  return source ? Found(fetched_from(std::move(source))) : std::nullopt;
}

bool assumes_role(const Profile& profile) { return profile.has("role_arn") && !profile.has("web_identity_token_file"); }
bool has_own_keys(const Profile& profile) {
  return profile.has("aws_access_key_id") || profile.has("aws_secret_access_key");
}

class Chain {
 public:
  explicit Chain(const Profiles& profiles) : profiles_(profiles) {}

  Found find() {
    profiles_.check_chosen();
    const Profile& profile = profiles_.chosen();
    const bool reads_variables = profiles_.variables() == Variables::all;
    if (Found found = reads_variables ? keys_in_variables() : std::nullopt) return found;
    if (assumes_role(profile)) return role_of(profile);
    if (Found found = without_assuming(profile, reads_variables)) return found;
    if (profiles_.variables() == Variables::none) return std::nullopt;
    if (Found found = keys_in_legacy_files()) return found;
    return keys_of_container();
  }

 private:
  Found without_assuming(const Profile& profile, bool reads_variables) const {
    if (Found found = web_identity_of(profile, reads_variables)) return found;
    if (profile.has("sso_role_name") || profile.has("sso_account_id")) reject_unsupported(profile, "SSO");
    if (Found found = keys_in_profile(profile, profile.in_credentials_file, profiles_.credentials_path())) return found;
    if (profile.has("login_session")) reject_unsupported(profile, "aws login");
    if (const auto command = profile.find("credential_process")) {
      return fetched_from(process_source(profile.name, *command));
    }
    return keys_in_profile(profile, profile.in_config_file, profiles_.config_path());
  }

  Found web_identity_of(const Profile& profile, bool reads_variables) const {
    const auto setting = [&](const char* variable, const char* name) {
      return (reads_variables ? variable_if_set(variable) : std::nullopt).value_or(profile.text(name));
    };
    const std::string token_path = setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    if (token_path.empty()) return std::nullopt;
    Role role;
    role.arn = setting("AWS_ROLE_ARN", "role_arn");
    if (role.arn.empty()) {
      reject("the web identity token in {} needs a role: set AWS_ROLE_ARN, or role_arn in the profile {}", token_path,
             profile.name);
    }
    role.session_name = setting("AWS_ROLE_SESSION_NAME", "role_session_name");
    role.sts_url = profiles_.endpoint_of("sts");
    return fetched_from(web_identity(role, token_path));
  }

  Identity role_of(const Profile& profile) {
    visited_.push_back(profile.name);
    if (visited_.size() > kMaxChainedRoles) reject("the profile {} chains more than 32 roles", visited_.front());
    if (profile.has("source_profile") == profile.has("credential_source")) {
      reject("the profile {} has a role_arn, and so needs either source_profile or credential_source, but not both",
             profile.name);
    }
    if (profile.has("mfa_serial")) reject_unsupported(profile, "a prompt for MFA");
    Role role;
    role.arn = profile.text("role_arn");
    if (role.arn.empty()) reject("the profile {} has an empty role_arn: name a role, or remove it", profile.name);
    role.session_name = profile.text("role_session_name");
    role.external_id = profile.text("external_id");
    role.duration_seconds = platform::parse_number(profile.text("duration_seconds"));
    // As in botocore, every role of a chain is assumed at the chosen profile's endpoint.
    role.sts_url = profiles_.endpoint_of("sts");
    const Identity parent = profile.has("source_profile") ? source_profile_of(profile) : credential_source_of(profile);
    return fetched_from(assumed_role(
        role, [parent](const Caller& caller) { return parent.source ? parent.source->get(caller) : parent.keys; }));
  }

  Identity source_profile_of(const Profile& profile) {
    const Profile source = profiles_.named(profile.text("source_profile"));
    if (!source.exists) {
      reject("the profile {} has source_profile = {}, which is in neither {} nor {}", profile.name, source.name,
             profiles_.credentials_path(), profiles_.config_path());
    }
    // A profile may assume a role with keys of its own.
    if (std::ranges::count(visited_, source.name) > 0 && (source.name != profile.name || !has_own_keys(source))) {
      reject("source_profile goes round in a loop: {}, {}", fmt::join(visited_, ", "), source.name);
    }
    if (assumes_role(source) && !has_own_keys(source)) return role_of(source);
    if (Found found = without_assuming(source, false)) return *std::move(found);
    reject("the profile {} has source_profile = {}, which has no keys", profile.name, source.name);
  }

  Identity credential_source_of(const Profile& profile) const {
    const std::string source = profile.text("credential_source");
    if (source == "Ec2InstanceMetadata") reject_unsupported(profile, "the EC2 instance metadata service");
    if (source != "Environment" && source != "EcsContainer") {
      reject("the profile {} has credential_source = {}: write Environment or EcsContainer", profile.name, source);
    }
    if (profiles_.variables() == Variables::none) {
      reject("the profile {} has credential_source = {}, whose keys are for the other server: use source_profile",
             profile.name, source);
    }
    if (Found found = source == "Environment" ? keys_in_variables() : keys_of_container()) return *std::move(found);
    reject("the profile {} has credential_source = {}, but {} is not set", profile.name, source,
           source == "Environment" ? "AWS_ACCESS_KEY_ID" : "AWS_CONTAINER_CREDENTIALS_FULL_URI");
  }

  const Profiles& profiles_;
  std::vector<std::string> visited_;  // The profiles whose roles lead here.
};

}  // namespace

std::optional<Identity> find_identity(const Profiles& profiles) { return Chain(profiles).find(); }

}  // namespace crowfly::client::credentials
