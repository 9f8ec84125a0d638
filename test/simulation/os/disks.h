#pragma once

// Real files, whose unsynced writes are remembered so that they can be lost. Names and sizes change durably at once.

#include <filesystem>

#include "test/simulation/os/scheduler.h"

namespace crowfly::simulation {

// Told of each write or deallocation as it lands.
using WriteObserver = std::function<void(const std::filesystem::path& file, uint64_t offset, uint64_t bytes)>;
void observe_writes(WriteObserver observer);

// Each page beneath the folder keeps one of the contents that it has had since its last sync. Returns how many changed.
size_t lose_unsynced_writes(const std::filesystem::path& folder);

// Gives each file a new inode. SQLite and the record of failed syncs know files by that, and a dead process has
// let go of none.
void remount(const std::filesystem::path& folder);

// Whether a read that may not wait succeeds.
bool is_cached(int descriptor);

// For the system calls. Each waits for as long as the disk takes, and is false if the call must fail.
bool before_read(int descriptor, uint64_t offset);
bool before_write(int descriptor, uint64_t offset, uint64_t bytes);
bool sync_file(int descriptor);

}  // namespace crowfly::simulation
