#pragma once

// What the transaction runner needs of the journal. docs/internals/journal.md explains it.

#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "gateway/error.h"

namespace crowfly::gateway {

// A record whose commit fails leaves its number to the next, but never its id. Ids rise.
struct RecordId {
  auto operator<=>(const RecordId&) const = default;

  uint64_t term = 0;
  uint64_t attempt = 0;
};

// How a transaction's record gets to the journal.
enum class Journalling {
  never,
  before_commit,
  later,  // With the next that goes before its commit.
};

// What a transaction has recorded. Its number is 0 if it changed nothing.
struct Recorded {
  uint64_t number = 0;
  RecordId id;
  std::string frame;  // The records to append before it commits.
};

inline constexpr const char* kDisplaced =
    "another gateway has taken the devices over, with a copy of the catalog or a restored one";

class AppendFailed : public Error {
 public:
  // A frame that was sent may be on some devices, and so may yet be replayed.
  explicit AppendFailed(bool is_sent)
      : Error(is_sent ? Code::internal_error : Code::service_unavailable,
              is_sent ? "The journal's devices went away, and the change may or may not have been made."
                      : "The change could not be written to the journal; try again.") {}

  bool was_sent() const { return code() == Code::internal_error; }
};

class Journal {
 public:
  enum class State {
    off,
    ready,
    scarce,  // What room is left is for the snapshot that will empty it.
    unready,
  };

  virtual ~Journal() = default;

  // These two are called on the catalog's writing thread.
  virtual State state() = 0;
  // Blocks, and calls `keep_alive` a few times a second. False if it has fewer copies than it should. Throws
  // AppendFailed.
  virtual bool append(uint64_t term, std::string_view frame, const std::function<void()>& keep_alive) = 0;

  virtual void wake() = 0;  // Writes are being held until it is ready.
};

}  // namespace crowfly::gateway
