#pragma once

#include <stdexcept>
#include <string>

namespace crowfly::sidecar::mount {

// Ends a call with this errno. It is logged if it has a message.
class Failure : public std::runtime_error {
 public:
  explicit Failure(int number, const std::string& message = {}) : std::runtime_error(message), number_(number) {}
  int number() const { return number_; }

 private:
  int number_;
};

int errno_of(const std::exception& error);

void log_warning(std::string_view message);

}  // namespace crowfly::sidecar::mount
