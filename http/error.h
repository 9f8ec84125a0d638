#pragma once

#include "protocol/error.h"

namespace crowfly::http {

using protocol::Code;
using protocol::Error;
using protocol::Fields;
using protocol::find;

inline Error invalid_argument(std::string_view name, std::string_view value, const std::string& message) {
  return {
      Code::invalid_argument, message, {{"ArgumentName", std::string(name)}, {"ArgumentValue", std::string(value)}}};
}

inline Error not_implemented(const std::string& what) {
  return {Code::not_implemented, "Crowfly does not implement " + what + "."};
}

}  // namespace crowfly::http
