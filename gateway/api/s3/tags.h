#pragma once

// Tags in XML. Faults are thrown as Error.

#include "gateway/api/xml.h"

namespace crowfly::gateway::api {

// An object's, from a <Tagging> document.
Fields parse_object_tagging(const std::string& body);

std::pair<std::string, std::string> parse_tag(pugi::xml_node tag);
void add_tags(XmlElement& parent, const Fields& tags);

// The bucket's setting that holds the <Tag> elements of `list`.
std::pair<std::string, std::string> bucket_tags_setting(pugi::xml_node list);

}  // namespace crowfly::gateway::api
