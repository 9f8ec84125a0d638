#pragma once

namespace crowfly::gateway::sql {

// While it lives, SQLite on this thread reads only what the kernel has cached, and fails rather than wait for the disk.
class Haste {
 public:
  // Call it before SQLite is first used. False if this SQLite does not let its reads be replaced.
  static bool prepare();

  Haste();
  Haste(const Haste&) = delete;
  Haste& operator=(const Haste&) = delete;
  ~Haste();

  static bool is_on();
};

}  // namespace crowfly::gateway::sql
