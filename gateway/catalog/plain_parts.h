#pragma once

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

struct PlainPart {
  Part part;
  layout::Layout layout;
};

// An upload became encrypted after these parts were begun, so it cannot complete until they are written anew. There may
// be more of them.
class PartsNotEncrypted : public Error {
 public:
  explicit PartsNotEncrypted(std::vector<PlainPart> plain)
      : Error(Code::service_unavailable, "Some of the upload's parts are not yet encrypted; try again."),
        parts(std::move(plain)) {}

  std::vector<PlainPart> parts;
};

}  // namespace crowfly::gateway
