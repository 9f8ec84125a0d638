#include "protocol/priority.h"

#include <charconv>
#include <stdexcept>

namespace crowfly::protocol {

uint32_t parse_priority(const std::string& text) {
  if (text == "high") return kHighPriority;
  if (text == "medium") return kMediumPriority;
  if (text == "low") return kLowPriority;
  uint32_t priority = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, priority).ptr == end && priority >= 1 && priority <= kMostPriority)
    return priority;
  throw std::invalid_argument("a priority is high, medium, low, or a number from 1 to 64");
}

}  // namespace crowfly::protocol
