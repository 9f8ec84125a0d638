#pragma once

namespace crowfly::client {

// What a Pending stands for. Destroying one waits until nothing touches its buffers.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual void finish() = 0;                      // At most once.
  virtual bool is_idle() const { return false; }  // True only if destroying it would wait for nothing.
};

}  // namespace crowfly::client
