#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// The block devices that this machine's kernel has for these URLs' subsystem and namespace, over a live controller.
// Names can clash, so check the label.
std::vector<std::string> attached_files(const std::vector<std::string>& urls, const std::string& sysfs = "/sys");

// A queue that only reads, past the page cache. Its first read has connect_timeout. Throws Error.
std::unique_ptr<Queue> open_attached_queue(const std::string& file, const ConnectOptions& options = {});

}  // namespace crowfly::fabric
