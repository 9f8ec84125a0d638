#pragma once

#include <string>

#include "sdk/cli/transfer/source.h"

namespace crowfly::cli {

// The user metadata that holds the mark on a server that has no x-crowfly-origin.
inline constexpr const char* kMarkMetadata = "crowfly-origin";

// The mark that is committed with a copy, so that the destination alone says what is done, whichever node did it, by
// any clock. It is "VERSION.OWNER": digests of the original as it was, and of its identity with the copy's size.
class Origin {
 public:
  Origin(const TransferSource& source, const Original& original);

  std::string mark() const;
  // Whether sync wrote what has this mark and size from this original, as it is now or as it was.
  bool owns(const std::string& stored, uint64_t size) const;
  // Whether it did so from the original as it is now.
  bool is_current(const std::string& stored, uint64_t size) const;

 private:
  std::string owner(uint64_t size) const;

  std::string identity_;
  std::string version_;
  uint64_t size_;
};

}  // namespace crowfly::cli
