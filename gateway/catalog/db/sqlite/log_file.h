#pragma once

// What SQLite does not do for its write-ahead log. Each takes the database's path.

#include <filesystem>

namespace crowfly::gateway {

std::filesystem::path log_of(const std::filesystem::path& database);

// A file beside the database says that its last commits were synced only in the journal.
bool is_marked_unsynced(const std::filesystem::path& database);
void mark_unsynced(const std::filesystem::path& database);  // Durably.
void unmark_unsynced(const std::filesystem::path& database);

// SQLite takes a damaged frame for the end of the log, and drops the commits after it. Throws CatalogDamaged.
void require_whole_log(const std::filesystem::path& database);

// After a failed sync Linux serves pages that it never wrote, even to the next process. Commits that followed them in
// the log would be lost with them at a power cut, so this writes all of it again.
void make_log_durable(const std::filesystem::path& database);

// So that deletions can still be recorded when the disk is full. Without it they only might not be.
void keep_room_for_the_log(const std::filesystem::path& database);

}  // namespace crowfly::gateway
