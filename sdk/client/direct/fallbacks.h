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
#include "sdk/client/journal.h"

namespace crowfly::client {

enum class Direction { read, write };

// Thrown where the direct path turns out to be closed, and caught where plain S3 can take over.
class Detour : public std::runtime_error {
 public:
  enum class Reason { not_crowfly, no_permission, no_fabric, declined };

  Detour(Reason reason, const std::string& detail) : std::runtime_error(detail), reason_(reason) {}

  Reason reason() const { return reason_; }
  Error as_error() const;

 private:
  Reason reason_;
};

// Decides whether a call tries the direct path, and accounts for those that leave it. Any thread may call it.
class Fallbacks {
 public:
  Fallbacks(Path path, const Clock& clock, Journal& journal) : path_(path), clock_(clock), journal_(journal) {}

  // False under Path::gateway, and for a while after a detour whose cause is likely to last; that counts as another.
  bool try_direct(Direction direction);
  // Counts a call that goes on as plain S3. Under Path::direct it throws Error instead.
  void take(Direction direction, const Detour& detour);
  void note_next_path(const std::string& detail);

  std::vector<Fallback> list() const;

 private:
  struct Closure {
    Detour::Reason reason;
    layout::Instant until;
  };

  void count(const std::string& reason, const std::string& detail, const char* consequence);

  const Path path_;
  const Clock& clock_;
  Journal& journal_;
  mutable std::mutex mutex_;
  std::array<std::optional<Closure>, 2> closures_;  // By Direction.
  std::map<std::string, Fallback> counts_;
};

}  // namespace crowfly::client
