#pragma once

namespace crowfly::gateway::sql {

inline constexpr int kPageBytes = 4096;  // SQLite's default.
// At the end of each page. A new database must reserve them before its first write.
inline constexpr int kChecksumBytes = 12;

// The name of a VFS that writes a checksum into each page of a database and of its log. Reading a page that fails its
// checksum gives SQLITE_CORRUPT. A catalog of a format that had none is read and written as it is.
// With ?foreign=1 it also reads the copies that a plain SQLite makes, with whatever checksums they have kept.
const char* checksumming_vfs();

}  // namespace crowfly::gateway::sql
