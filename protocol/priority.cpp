#include "protocol/priority.h"

#include <stdexcept>

#include "platform/text.h"

namespace crowfly::protocol {

uint32_t parse_priority(const std::string& text) {
  const std::string word = platform::lower_case(platform::trimmed(text));
  if (word == "high") return kHighPriority;
  if (word == "medium") return kMediumPriority;
  if (word == "low") return kLowPriority;
  const uint64_t priority = platform::parse_number(word).value_or(0);
  if (priority >= 1 && priority <= kMostPriority) return priority;
  throw std::invalid_argument("a priority is high, medium, low, or a number from 1 to 64");
}

}  // namespace crowfly::protocol
