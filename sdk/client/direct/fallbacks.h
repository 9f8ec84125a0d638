#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "crowfly/reports.h"
#include "sdk/client/clock.h"
#include "sdk/client/diagnostics.h"

namespace crowfly::client {

enum class Direction { read, write };

// Thrown where the direct path turns out to be unusable, and caught where plain S3 can take over.
class FallbackNeeded : public std::runtime_error {
 public:
  enum class Reason { not_crowfly, no_permission, no_fabric, declined };

  FallbackNeeded(Reason reason, const std::string& detail) : std::runtime_error(detail), reason_(reason) {}

  Reason reason() const { return reason_; }
  Error as_error() const;

 private:
  Reason reason_;
};

// Decides whether a call tries the direct path, and accounts for those that leave it. Any thread may call it.
class Fallbacks {
 public:
  Fallbacks(Path path, const Clock& clock, Diagnostics& diagnostics)
      : path_(path), clock_(clock), diagnostics_(diagnostics) {}

  // False under Path::gateway, and for a while after a fallback whose cause is likely to last; that counts as another.
  bool try_direct(Direction direction);
  // Counts a call that goes on as plain S3. Under Path::direct it throws Error instead.
  void take(Direction direction, const FallbackNeeded& fallback);
  // Those two around a direct read. False if it is for plain S3 to do.
  bool try_read(const auto& read) {
    if (!try_direct(Direction::read)) return false;
    try {
      read();
      return true;
    } catch (const FallbackNeeded& fallback) {
      take(Direction::read, fallback);
      return false;
    }
  }
  void note_next_path(const std::string& detail);

  std::vector<Fallback> list() const;

 private:
  struct Suspension {
    FallbackNeeded::Reason reason;
    layout::Instant until;
  };

  void count(const std::string& reason, const std::string& detail, const char* consequence);

  const Path path_;
  const Clock& clock_;
  Diagnostics& diagnostics_;
  mutable std::mutex mutex_;
  std::array<std::optional<Suspension>, 2> suspensions_;  // By Direction.
  std::map<std::string, Fallback> counts_;
};

}  // namespace crowfly::client
