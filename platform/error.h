#pragma once

#include <stdexcept>

namespace crowfly::platform {

// The system, or whatever is at the other end of a descriptor, failed.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace crowfly::platform
