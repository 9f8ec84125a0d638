#pragma once

#include <optional>
#include <string>

#include "sdk/client/credentials/files.h"

namespace crowfly::client::credentials {

struct Profile {
  bool has(const std::string& setting) const { return settings.contains(setting); }
  std::optional<std::string> find(const std::string& setting) const;
  std::string text(const std::string& setting) const { return find(setting).value_or(""); }

  std::string name;
  bool exists = false;
  Settings in_credentials_file;
  Settings in_config_file;
  Settings settings;  // Those of both files. The credentials file's outrank the other's.
};

// Which of the environment's variables apply, beside those that name the files.
enum class Variables {
  all,
  not_for_keys,  // The caller has named a profile.
  none,          // They are meant for another server than the profile is.
};

// The shared credentials and config files, and the profile that is chosen in them.
class Profiles {
 public:
  // Without a name, the variables choose. Throws Error if a file is unreadable or malformed.
  Profiles(const std::string& name, Variables variables);

  Variables variables() const { return variables_; }
  const std::string& credentials_path() const { return credentials_file_.path; }
  const std::string& config_path() const { return config_file_.path; }

  const Profile& chosen() const { return chosen_; }
  void check_chosen() const;  // Throws Error if it was named, and is in neither file.
  Profile named(const std::string& name) const;

  // For "s3" or "sts". Empty if none is configured. Throws Error if the search comes to a missing services section.
  std::string endpoint_of(const std::string& service) const;

 private:
  std::optional<Settings> config_section(std::string_view kind, const std::string& name) const;
  std::optional<std::string> endpoint_variable(const std::string& name) const;

  Variables variables_;
  ConfigFile credentials_file_;
  ConfigFile config_file_;
  std::optional<std::string> chosen_by_;  // Words for an error, if the profile was named.
  Profile chosen_;
};

}  // namespace crowfly::client::credentials
