#pragma once

#include <vector>

#include "platform/async/future.h"

namespace crowfly {

// Waits for every one, and then throws the first error, if there was any.
inline Task<> all_of(std::vector<Future<>> futures) {
  std::exception_ptr error;
  for (Future<>& future : futures) {
    try {
      co_await future;
    } catch (...) {
      if (!error) error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace crowfly
