#pragma once

// What the gateways that share a catalog tell it of themselves.

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "gateway/error.h"

namespace crowfly::gateway {

struct DatabaseUrl {
  std::string text;  // It may hold a password.
};

// What gateways must agree on to serve together.
struct Terms {
  std::chrono::milliseconds lease{};
  std::string keys;        // The same only for the same root key and master key.
  bool has_files = false;  // Which no other gateway can reach.
};

// Others may be serving, but none has been heard from since this gateway joined. They will speak, or be expelled.
class OthersSilent : public Error {
 public:
  OthersSilent() : Error(Code::service_unavailable, "other gateways may still be serving") {}
};

struct Heartbeat {
  std::chrono::milliseconds expels_after{};  // 0 to expel none.
  bool frees_labels = false;                 // It is not writing any, whatever the catalog says.
  std::optional<size_t> lost_devices{};      // Of those that reach the most, the oldest leads.
};

// The gateways that reach the most devices, which share rebuilds and drains. The first leads.
struct Crew {
  bool operator==(const Crew&) const = default;

  uint32_t size = 0;  // 0 if this gateway is not one of them.
  uint32_t own_place = 0;

  bool is_led_here() const { return size > 0 && own_place == 0; }
};

struct Standing {
  bool was_expelled = false;  // And is a member again.
  Crew crew;
  std::vector<std::string> expelled;
};

// A gateway is expelled after a lease of silence, but no sooner than this: another that was paused may hold up its
// writes for some seconds.
inline constexpr std::chrono::milliseconds kLeastSilence{5'000};

}  // namespace crowfly::gateway
