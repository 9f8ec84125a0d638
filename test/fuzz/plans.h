#pragma once

#include <cstdint>

#include "layout/layout.h"

namespace crowfly::fuzz {

// Checks reads of a layout that validates, over ranges that follow from the seed.
void check_reads(const layout::Layout& layout, uint32_t seed);

// Checks that the catalog could keep a whole blob's valid segments, and that they can then be read.
void check_blob(const std::vector<layout::Segment>& segments, uint32_t seed);

// Four segments: one with a table of checksums, one striped, one coded, and copies that end within a block.
std::vector<layout::Segment> sample_segments();

}  // namespace crowfly::fuzz
