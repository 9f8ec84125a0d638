// Where in its page a large buffer starts decides how the TCP transport fills it, so that must not be left to malloc.

#include <cstddef>
#include <cstdlib>
#include <new>

void* operator new(size_t size) {
  constexpr size_t kPageBytes = 4096;
  void* block = nullptr;
  if (posix_memalign(&block, size < kPageBytes ? alignof(std::max_align_t) : kPageBytes, size) != 0) std::abort();
  return block;
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
