#pragma once

struct fuse_lowlevel_ops;

namespace crowfly::sidecar::mount {

// The answers to the kernel's requests. A session's user data must be its FileSystem.
const fuse_lowlevel_ops& operations();

}  // namespace crowfly::sidecar::mount
