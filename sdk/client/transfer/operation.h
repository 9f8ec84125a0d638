#pragma once

namespace crowfly::client {

// What a Pending stands for. Destroying one waits until nothing touches its buffers.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual void finish() = 0;  // At most once.
};

}  // namespace crowfly::client
