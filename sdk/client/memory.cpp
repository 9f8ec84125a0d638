#include "crowfly/memory.h"

#include "crowfly/error.h"
#include "sdk/fabric/queue.h"
#include "sdk/fabric/registration.h"

namespace crowfly {

RegisteredMemory::RegisteredMemory(std::span<std::byte> memory) try
    : registration_(std::make_unique<fabric::Registration>(memory)) {
} catch (const fabric::Error& error) {
  throw Error(ErrorKind::invalid_argument, error.what());
}

RegisteredMemory::RegisteredMemory(RegisteredMemory&& other) noexcept = default;
RegisteredMemory& RegisteredMemory::operator=(RegisteredMemory&& other) noexcept = default;
RegisteredMemory::~RegisteredMemory() = default;

}  // namespace crowfly
