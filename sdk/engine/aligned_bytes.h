#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace crowfly::engine {

inline constexpr std::align_val_t kPageAlignment{4096};

struct FreeAlignedBytes {
  void operator()(std::byte* bytes) const { ::operator delete(bytes, kPageAlignment); }
};

// Uninitialised memory to read into. malloc puts a large block 16 bytes past a page boundary, and some AMD processors
// copy from the page cache to just that offset at a quarter of their speed.
using AlignedBytes = std::unique_ptr<std::byte[], FreeAlignedBytes>;

inline AlignedBytes aligned_bytes(size_t count) {
  return AlignedBytes(static_cast<std::byte*>(::operator new(count, kPageAlignment)));
}

}  // namespace crowfly::engine
