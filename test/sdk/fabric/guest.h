#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace crowfly::test {

inline std::string guest_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw std::runtime_error(name + " is not set; run scripts/softroce-vm test/guest/fabric");
  return value;
}

}  // namespace crowfly::test
