#pragma once

namespace crowfly::gateway::sql {

// While it lives, SQLite on this thread reads only what the kernel has cached, and fails rather than wait for the disk.
class NonBlockingReads {
 public:
  // Call it before SQLite is first used. False if this SQLite does not let its reads be replaced.
  static bool prepare();

  NonBlockingReads();
  NonBlockingReads(const NonBlockingReads&) = delete;
  NonBlockingReads& operator=(const NonBlockingReads&) = delete;
  ~NonBlockingReads();
};

}  // namespace crowfly::gateway::sql
