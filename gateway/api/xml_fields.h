#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "gateway/api/xml.h"
#include "platform/dates.h"

namespace crowfly::gateway::api {

// An element's children, by name. One that is not expected is refused and never passed over: a rule that lost its
// misspelt filter would apply to everything. Faults are thrown as Error.
class XmlFields {
 public:
  using Names = std::initializer_list<std::string_view>;
  XmlFields(pugi::xml_node element, Names single, Names repeated = {});

  size_t size() const { return children_.size(); }
  bool has(std::string_view name) const { return !child(name).empty(); }
  pugi::xml_node required(std::string_view name) const;
  std::vector<pugi::xml_node> all(std::string_view name) const;

  // Each gives nothing for a child that is absent. All but text() ignore white space round the value.
  std::optional<std::string> text(std::string_view name) const;
  std::optional<std::string> word(std::string_view name) const;
  std::optional<int64_t> integer(std::string_view name) const;
  std::optional<bool> choice(std::string_view name, std::string_view yes, std::string_view no) const;
  std::optional<platform::Milliseconds> date(std::string_view name) const;

 private:
  pugi::xml_node child(std::string_view name) const;

  pugi::xml_node element_;
  std::vector<pugi::xml_node> children_;
};

}  // namespace crowfly::gateway::api
