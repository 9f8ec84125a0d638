#include "platform/huge_pages.h"

#include <sys/mman.h>

#include "platform/descriptor.h"

namespace crowfly::platform {

HugePages::HugePages(size_t bytes) {
  if (bytes == 0) return;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw_system_error("cannot map " + std::to_string(bytes) + " bytes of memory");
  bytes_ = {static_cast<std::byte*>(start), bytes};
  for (const int advice : {MADV_HUGEPAGE, MADV_DONTDUMP, MADV_DONTFORK}) madvise(start, bytes, advice);
}

HugePages::~HugePages() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace crowfly::platform
