#include "http/xml_response.h"

#include <boost/locale/encoding_utf.hpp>

namespace crowfly::http {
namespace {

struct TextWriter : pugi::xml_writer {
  // pugixml leaves a carriage return as it is, and a reader would take that for a line feed.
  void write(const void* data, size_t size) override {
    std::string_view rest(static_cast<const char*>(data), size);
    for (size_t at; (at = rest.find('\r')) != rest.npos; rest.remove_prefix(at + 1)) {
      text.append(rest.substr(0, at)).append("&#13;");
    }
    text.append(rest);
  }

  std::string text;
};

}  // namespace

std::string rendered(pugi::xml_node node, std::string before) {
  TextWriter writer;
  writer.text = std::move(before);
  node.print(writer, "", pugi::format_raw);
  return std::move(writer.text);
}

Response xml_response(pugi::xml_node root) {
  return {200, {{"Content-Type", "application/xml"}}, rendered(root, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n")};
}

Response error_response(const Error& error, const std::string& resource, const std::string& request_id) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("Error");
  const auto add = [&root](const char* name, std::string_view text) {
    root.append_child(name).append_child(pugi::node_pcdata).set_value(text.data(), text.size());
  };
  add("Code", error.code().name);
  add("Message", legible(error.what()));
  for (const auto& [name, value] : error.details()) add(name.c_str(), legible(value));
  add("Resource", legible(resource));
  add("RequestId", request_id);
  Response response = xml_response(root);
  response.status = error.code().status;
  response.headers.insert(response.headers.end(), error.headers().begin(), error.headers().end());
  return response;
}

std::string legible(std::string_view text) {
  using boost::locale::conv::utf_to_utf;
  std::u32string characters = utf_to_utf<char32_t>(text.data(), text.data() + text.size());
  for (char32_t& one : characters) {
    if ((one < ' ' && one != '\t' && one != '\n' && one != '\r') || one == 0xFFFE || one == 0xFFFF) one = 0xFFFD;
  }
  return utf_to_utf<char>(characters);
}

}  // namespace crowfly::http
