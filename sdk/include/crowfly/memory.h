#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace crowfly {

namespace fabric {
class Registration;
}

// Memory that RDMA registers once, rather than for each command. It serves every Client of this process, and changes
// nothing on other transports. While it lasts, a JBOF that has been sent a command for the memory can reach all of it.
class RegisteredMemory {
 public:
  // The memory must keep its pages until this is destroyed: the NIC would go on using the old ones. Overlapping another
  // is ErrorKind::invalid_argument.
  explicit RegisteredMemory(std::span<std::byte> memory);
  RegisteredMemory(RegisteredMemory&& other) noexcept;
  RegisteredMemory& operator=(RegisteredMemory&& other) noexcept;
  ~RegisteredMemory();

 private:
  std::unique_ptr<fabric::Registration> registration_;
};

}  // namespace crowfly
