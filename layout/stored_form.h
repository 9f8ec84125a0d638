#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "layout/layout.h"

namespace crowfly::layout {

// A whole blob's placement, as the catalog keeps it (docs/reference/formats.md).
std::string encode_placement(std::span<const Segment> segments);

// Throws FormatError. The result is valid.
std::vector<Segment> decode_placement(std::string_view stored);

}  // namespace crowfly::layout
