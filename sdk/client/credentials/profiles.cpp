#include "sdk/client/credentials/profiles.h"

#include <fmt/core.h>

#include <algorithm>

#include "crowfly/error.h"
#include "platform/text.h"
#include "sdk/client/credentials/shell_words.h"

namespace crowfly::client::credentials {
namespace {

std::string shared_file_path(const char* variable, const std::string& usual_name) {
  const auto path = variable_if_set(variable);
  return path ? expanded(*path) : in_home(".aws/" + usual_name);
}

bool is_heading_of(const std::string& heading, std::string_view kind, const std::string& name) {
  if (heading == "default") return kind == "profile" && name == heading;
  if (!heading.starts_with(kind)) return false;
  const auto words = shell_words(heading);
  return words && words->size() == 2 && words->back() == name;
}

}  // namespace

std::optional<std::string> Profile::find(const std::string& setting) const {
  const auto found = settings.find(setting);
  return found == settings.end() ? std::nullopt : std::optional(found->second);
}

Profiles::Profiles(const std::string& name, Variables variables)
    : variables_(variables),
      credentials_file_(shared_file_path("AWS_SHARED_CREDENTIALS_FILE", "credentials")),
      config_file_(shared_file_path("AWS_CONFIG_FILE", "config")) {
  std::optional<std::string> choice;
  if (!name.empty()) {
    choice = name;
    chosen_by_ = "";
  }
  for (const char* variable : {"AWS_DEFAULT_PROFILE", "AWS_PROFILE"}) {
    if (choice) break;
    choice = variable_if_set(variable);
    if (choice) chosen_by_ = variable;
  }
  chosen_ = named(choice.value_or("default"));
}

void Profiles::check_chosen() const {
  if (chosen_.exists || !chosen_by_) return;
  if (chosen_.name.empty()) {
    throw Error(ErrorKind::invalid_argument, *chosen_by_ + " is set but empty: unset it, or name a profile");
  }
  throw Error(ErrorKind::invalid_argument, fmt::format("the profile {}{} is in neither {} nor {}", chosen_.name,
                                                       chosen_by_->empty() ? "" : ", which " + *chosen_by_ + " names,",
                                                       credentials_path(), config_path()));
}

Profile Profiles::named(const std::string& name) const {
  const auto keys = credentials_file_.contents.find(name);
  const auto others = config_section("profile", name);
  Profile profile;
  profile.name = name;
  profile.exists = keys || others;
  profile.settings = profile.in_credentials_file = keys.value_or(Settings());
  profile.in_config_file = others.value_or(Settings());
  profile.settings.insert(profile.in_config_file.begin(), profile.in_config_file.end());
  return profile;
}

// Of several spellings, such as [default] and [profile default], the last replaces the others.
std::optional<Settings> Profiles::config_section(std::string_view kind, const std::string& name) const {
  const IniFile& file = config_file_.contents;
  const auto last = std::find_if(file.sections.rbegin(), file.sections.rend(),
                                 [&](const IniFile::Section& one) { return is_heading_of(one.name, kind, name); });
  return last == file.sections.rend() ? std::nullopt : std::optional(file.with_defaults(*last));
}

std::optional<std::string> Profiles::endpoint_variable(const std::string& name) const {
  return variables_ == Variables::none ? std::nullopt : variable_if_set(name.c_str());
}

std::string Profiles::endpoint_of(const std::string& service) const {
  const std::string ignores = endpoint_variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
                                  .value_or(chosen_.text("ignore_configured_endpoint_urls"));
  if (platform::lower_case(ignores) == "true") return {};
  for (const char* variable : {service == "s3" ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"}) {
    if (std::string url = endpoint_variable(variable).value_or(""); !url.empty()) return url;
  }
  if (const auto name = chosen_.find("services")) {
    Settings section = config_section("services", *name).value_or(Settings());
    if (section.empty()) {
      throw Error(
          ErrorKind::invalid_argument,
          fmt::format("the profile {0} has services = {1}, but the section [services {1}] does not exist in {2}, "
                      "or is empty: add it, or remove the setting",
                      chosen_.name, *name, config_path()));
    }
    const std::string& nested = section[service];
    if (!nested.empty() && !nested.starts_with('\n')) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{}, [services {}]: put endpoint_url = URL on an indented line beneath \"{} =\"",
                              config_path(), *name, service));
    }
    if (std::string url = parse_assignments(nested)["endpoint_url"]; !url.empty()) return url;
  }
  return chosen_.text("endpoint_url");
}

}  // namespace crowfly::client::credentials
