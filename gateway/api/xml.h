#pragma once

#include <pugixml.hpp>
#include <string>
#include <string_view>

#include "gateway/access/policy/policy.h"
#include "http/xml_response.h"

namespace crowfly::gateway::api {

// An element of a reply.
class XmlElement {
 public:
  explicit XmlElement(pugi::xml_node node) : node_(node) {}

  XmlElement add(const char* name) { return XmlElement(node_.append_child(name)); }
  void add(const char* name, std::string_view text) {
    node_.append_child(name).append_child(pugi::node_pcdata).set_value(text.data(), text.size());
  }
  void add_number(const char* name, uint64_t number) { add(name, std::to_string(number)); }
  void add_flag(const char* name, bool flag) { add(name, flag ? "true" : "false"); }
  XmlElement add_owner(const char* name, const access::Account& account);
  void set_attribute(const char* name, const char* value) { node_.append_attribute(name) = value; }
  void set_text(const std::string& text) { node_.text() = text.c_str(); }

 protected:
  pugi::xml_node node_;
};

class XmlReply : public XmlElement {
 public:
  explicit XmlReply(const char* root, bool in_s3_namespace = true);
  http::Response response() const;

 protected:
  // XML that goes at the end of the root, for a long list that would be slow to build as a tree.
  std::string rendered_tail_;

 private:
  pugi::xml_document document_;
};

using http::legible;

// As an element's content.
std::string xml_escaped(const std::string& text);
std::string rendered_owner(const access::Account& account);

// A request's body. Faults are thrown as Error.
class XmlRequest {
 public:
  XmlRequest(const std::string& text, std::string_view root);
  pugi::xml_node root() const { return document_.document_element(); }

 private:
  pugi::xml_document document_;
};

// Without any namespace prefix. Empty for what is not an element.
std::string_view name_of(pugi::xml_node node);
// All of an element's text, however it is split by comments and CDATA sections.
std::string text_of(pugi::xml_node element);

Error malformed_xml(const std::string& cause);

}  // namespace crowfly::gateway::api
