#pragma once

#include <optional>
#include <span>
#include <vector>

#include "platform/descriptor.h"
#include "sidecar/mount/budgets.h"

namespace crowfly::sidecar::mount {

// A file with no name, so that a crash leaves nothing behind. Throws Failure.
platform::Descriptor open_spool_file(const std::filesystem::path& folder);

// Bytes that may be written in any order, with zeros between them. They are in memory while they are few and there is
// room, and otherwise in the spool. Its calls throw Failure.
class Scratch {
 public:
  explicit Scratch(Budgets& budgets) : budgets_(&budgets), share_(budgets.small_files) {}

  uint64_t size() const { return size_; }
  void resize(uint64_t size);
  void write(uint64_t offset, std::span<const std::byte> bytes);
  void read(uint64_t offset, std::span<std::byte> buffer) const;  // Requires a range within its size.

 private:
  void reserve_spool(Quota::Share& share, uint64_t size) const;

  Budgets* budgets_;
  Quota::Share share_;  // Of the memory, or of the spool.
  std::vector<std::byte> memory_;
  std::optional<platform::Descriptor> file_;
  uint64_t size_ = 0;
};

}  // namespace crowfly::sidecar::mount
