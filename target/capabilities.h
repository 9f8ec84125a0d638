#pragma once

#include <chrono>
#include <cstdint>

namespace crowfly::target {

constexpr uint32_t kNamespaceId = 1;
constexpr uint16_t kMaxControllerId = 0xFFEF;
constexpr uint16_t kMaxIoQueues = 8;  // For each controller.
constexpr uint32_t kMaxQueueEntries = 256;
constexpr uint32_t kMaxTransferBytes = 1 << 20;
constexpr uint32_t kInCapsuleBytes = 64 << 10;

// A host that asks for no keep-alive gets the default, so that no controller can stay for ever.
constexpr std::chrono::minutes kDefaultKeepAlive(2);
constexpr std::chrono::hours kMaxKeepAlive(1);
constexpr std::chrono::milliseconds kExpiryGranularity(100);

}  // namespace crowfly::target
