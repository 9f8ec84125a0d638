#pragma once

// What /proc says of a caller. One in a process namespace that the sidecar cannot see has the id 0, and tells nothing.

#include <sys/types.h>

#include <string>

namespace crowfly::sidecar::mount {

pid_t process_of(pid_t thread);
// It will end as soon as its call returns.
bool has_fatal_signal(pid_t thread);
// Its files are being closed because a signal ended it.
bool is_dying_of_signal(pid_t thread);
// Whether its process, or one descended from it, has a descriptor of a file of that name. True if it cannot be told.
bool may_have_open(pid_t thread, const std::string& name);

}  // namespace crowfly::sidecar::mount
