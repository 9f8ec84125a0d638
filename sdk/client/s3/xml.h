#pragma once

#include <pugixml.hpp>
#include <sstream>
#include <string>

#include "crowfly/error.h"

namespace crowfly::client {

// A reply's document, whose root must have the given name.
class XmlReply {
 public:
  XmlReply(std::string body, const char* root_name) : text_(std::move(body)) {
    // A key may be nothing but blanks. Text that is kept in its element's node halves the nodes.
    constexpr unsigned kOptions = pugi::parse_default | pugi::parse_ws_pcdata_single | pugi::parse_embed_pcdata;
    const auto parsed = document_.load_buffer_inplace(text_.data(), text_.size(), kOptions);
    root_ = document_.child(root_name);
    if (!parsed || !root_) {
      throw Error(ErrorKind::protocol,
                  std::string("the server's reply is not S3's ") + root_name + "; is the endpoint an S3 server?");
    }
  }

  const pugi::xml_node* operator->() const { return &root_; }

 private:
  std::string text_;
  pugi::xml_document document_;
  pugi::xml_node root_;
};

class XmlRequest {
 public:
  explicit XmlRequest(const char* root_name) : root_(document_.append_child(root_name)) {
    root_.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
  }

  pugi::xml_node* operator->() { return &root_; }

  std::string text() const {
    std::ostringstream out;
    document_.save(out, "", pugi::format_raw);
    return std::move(out).str();
  }

 private:
  pugi::xml_document document_;
  pugi::xml_node root_;
};

}  // namespace crowfly::client
