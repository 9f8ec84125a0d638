#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "crowfly/client.h"
#include "sdk/python/native/blocking.h"

namespace crowfly::python {

// What Python and the SDK's threads leave for each other. Those threads never call Python, so they never wait for the
// GIL, and nothing that holds it can deadlock with them.
struct Mailbox {
  std::mutex mutex;
  Credentials credentials;
  std::vector<std::pair<LogLevel, std::string>> logs;
  std::atomic<bool> has_logs = false;
};

// _native.Client.
struct NativeClient {
  std::shared_ptr<Mailbox> mailbox;
  Owned<Client> sdk;
};

}  // namespace crowfly::python
