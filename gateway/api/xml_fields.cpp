#include "gateway/api/xml_fields.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>

namespace crowfly::gateway::api {

XmlFields::XmlFields(pugi::xml_node element, Names single, Names repeated) : element_(element) {
  const auto unexpected = [element](std::string_view what) {
    return malformed_xml(std::string(name_of(element)).append(" has an unexpected ").append(what));
  };
  for (const pugi::xml_node node : element) {
    const std::string_view name = name_of(node);
    if (name.empty()) {
      if (!boost::algorithm::trim_copy(std::string(node.value())).empty()) throw unexpected("text");
      continue;
    }
    const bool may_repeat = std::count(repeated.begin(), repeated.end(), name) > 0;
    if (!may_repeat && (std::count(single.begin(), single.end(), name) == 0 || has(name))) throw unexpected(name);
    children_.push_back(node);
  }
}

pugi::xml_node XmlFields::child(std::string_view name) const {
  const auto found =
      std::find_if(children_.begin(), children_.end(), [name](auto one) { return name_of(one) == name; });
  return found == children_.end() ? pugi::xml_node() : *found;
}

pugi::xml_node XmlFields::required(std::string_view name) const {
  if (has(name)) return child(name);
  throw malformed_xml(std::string(name_of(element_)).append(" has no ").append(name));
}

std::vector<pugi::xml_node> XmlFields::all(std::string_view name) const {
  std::vector<pugi::xml_node> found = children_;
  std::erase_if(found, [name](pugi::xml_node one) { return name_of(one) != name; });
  return found;
}

std::optional<std::string> XmlFields::text(std::string_view name) const {
  return has(name) ? std::optional(text_of(child(name))) : std::nullopt;
}

std::optional<std::string> XmlFields::word(std::string_view name) const {
  auto value = text(name);
  if (value) boost::algorithm::trim(*value);
  return value;
}

std::optional<int64_t> XmlFields::integer(std::string_view name) const {
  const auto digits = word(name);
  if (!digits) return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits->data(), digits->data() + digits->size(), number);
  if (error == std::errc() && *end == '\0') return number;
  throw malformed_xml(std::string(name) + " must be an integer");
}

std::optional<bool> XmlFields::choice(std::string_view name, std::string_view yes, std::string_view no) const {
  const auto value = word(name);
  if (!value) return std::nullopt;
  if (*value == yes || *value == no) return *value == yes;
  throw malformed_xml(std::string(name).append(" must be ").append(yes).append(" or ").append(no));
}

std::optional<platform::Milliseconds> XmlFields::date(std::string_view name) const {
  const auto value = word(name);
  if (!value) return std::nullopt;
  if (const auto time = platform::parse_iso_date(*value)) return time;
  throw malformed_xml(std::string(name) + " must be a date from 1970 to 9999, in ISO 8601 format");
}

}  // namespace crowfly::gateway::api
