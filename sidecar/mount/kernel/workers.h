#pragma once

#include <thread>
#include <vector>

#include "platform/descriptor.h"
#include "sidecar/mount/kernel/session.h"

namespace crowfly::sidecar::mount {

// The threads that serve every session. libfuse's own loop would have threads and buffers for each.
class Workers {
 public:
  Workers();
  ~Workers();  // Waits for the requests that they have begun.

  void serve(Session& session);  // It must outlive this.
  bool is_idle() const;

 private:
  void run();
  void watch(Session& session, int operation);

  platform::PollSet ready_;
  platform::Flag stopping_;
  platform::Watch stop_watch_{ready_, stopping_.descriptor()};
  std::atomic<bool> is_stopping_ = false;
  std::atomic<unsigned> busy_ = 0;
  std::vector<int> descriptors_;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::sidecar::mount
