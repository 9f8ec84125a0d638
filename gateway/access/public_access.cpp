#include "gateway/access/public_access.h"

#include <pugixml.hpp>

namespace crowfly::gateway::access {

PublicAccess PublicAccess::of(const std::optional<std::string>& setting) {
  if (!setting) return {};
  if (setting->empty()) return {false, false};
  pugi::xml_document document;
  document.load_string(setting->c_str());
  const auto flag = [&](const char* name) { return document.document_element().child(name).text().as_bool(true); };
  return {flag("BlockPublicPolicy"), flag("RestrictPublicBuckets")};
}

}  // namespace crowfly::gateway::access
