#pragma once

// Which keys are paths, and which names are keys.

#include <cstddef>
#include <string>
#include <string_view>

namespace crowfly::sidecar::mount {

inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxKeyBytes = 1024;

// Whether what lies between two of a key's slashes can name a file or folder.
bool is_file_name(std::string_view part);

// TensorBoard knows its event files by this word. They only grow, and both their writers and readers keep them open.
inline bool is_event_file(std::string_view name) { return name.find("tfevents") != std::string_view::npos; }
// Throws Failure if no object can have the key.
void check_key(std::string_view key);

// Whether a listing that has come as far as `last` may yet bring a folder with the same name as the file `key`.
inline bool may_be_folder_after(const std::string& key, std::string_view last) { return last < key + '/'; }

}  // namespace crowfly::sidecar::mount
