#include "gateway/api/xml.h"

#include <algorithm>

#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

using http::rendered;

constexpr int kMaxDepth = 16;

struct DepthCheck : pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& node) override { return node.type() != pugi::node_element || depth() < kMaxDepth; }
};

// pugixml would end a string at a reference to NUL, or to a number that wraps round to it, and so name another key.
bool has_bad_character_reference(std::string_view text) {
  for (size_t at = 0; (at = text.find("&#", at)) != text.npos;) {
    at += 2;
    const bool is_hex = text.substr(at).starts_with('x');
    const size_t first = at + (is_hex ? 1 : 0);
    const size_t end = text.find_first_not_of("0123456789abcdefABCDEF", first);
    if (end == text.npos || end == first || text[end] != ';') continue;
    const auto code = platform::parse_number(text.substr(first, end - first), is_hex ? 16 : 10);
    if (!code || *code == 0 || *code > 0x10FFFF) return true;
  }
  return false;
}

}  // namespace

XmlElement XmlElement::add_owner(const char* name, const access::Account& account) {
  XmlElement owner = add(name);
  owner.add("ID", account.canonical_id);
  owner.add("DisplayName", account.name);
  return owner;
}

XmlReply::XmlReply(const char* root, bool in_s3_namespace) : XmlElement({}) {
  node_ = document_.append_child(root);
  if (in_s3_namespace) node_.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
}

http::Response XmlReply::response() const {
  http::Response response = http::xml_response(node_);
  if (!rendered_tail_.empty()) response.body.insert(response.body.rfind("</"), rendered_tail_);
  return response;
}

std::string xml_escaped(const std::string& text) {
  const auto is_plain = [](unsigned char byte) { return byte >= ' ' && byte != '&' && byte != '<' && byte != '>'; };
  if (std::ranges::all_of(text, is_plain)) return text;
  pugi::xml_document document;
  pugi::xml_node node = document.append_child(pugi::node_pcdata);
  node.set_value(text.data(), text.size());
  return rendered(node);
}

std::string rendered_owner(const access::Account& account) {
  pugi::xml_document document;
  XmlElement(document.root()).add_owner("Owner", account);
  return rendered(document.root());
}

XmlRequest::XmlRequest(const std::string& text, std::string_view root_name) {
  if (!platform::is_text(text) || has_bad_character_reference(text)) throw malformed_xml("it is not UTF-8 without NUL");
  constexpr unsigned kOptions = pugi::parse_default | pugi::parse_ws_pcdata | pugi::parse_doctype;
  if (const auto parsed = document_.load_buffer(text.data(), text.size(), kOptions, pugi::encoding_utf8); !parsed) {
    throw malformed_xml(parsed.description() + (" at byte " + std::to_string(parsed.offset)));
  }
  if (document_.first_child() != document_.last_child()) throw malformed_xml("it has a DOCTYPE, or several roots");
  if (DepthCheck check; !document_.traverse(check)) throw malformed_xml("it is nested more than 16 deep");
  if (name_of(root()) != root_name) throw malformed_xml("its root must be " + std::string(root_name));
}

std::string_view name_of(pugi::xml_node node) {
  const std::string_view name = node.name();
  return name.substr(name.find(':') + 1);
}

std::string text_of(pugi::xml_node element) {
  std::string text;
  for (const pugi::xml_node child : element) {
    if (child.type() == pugi::node_element) throw malformed_xml(std::string(element.name()) + " must hold text alone");
    text += child.value();
  }
  return text;
}

Error malformed_xml(const std::string& cause) {
  return {Code::malformed_xml, "The XML you provided was not well-formed or did not validate: " + cause + "."};
}

}  // namespace crowfly::gateway::api
