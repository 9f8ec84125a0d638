#pragma once

#include <stdexcept>

namespace crowfly::layout {

// Bytes or text that are not what the format says.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Well formed, but its numbers do not add up.
class GeometryError : public FormatError {
 public:
  using FormatError::FormatError;
};

// Well formed, but using something that only a later release knows.
class UnsupportedError : public FormatError {
 public:
  using FormatError::FormatError;
};

}  // namespace crowfly::layout
