#pragma once

#include <string>
#include <string_view>

#include "gateway/error.h"

namespace crowfly::gateway {

// The database, or a check of it, found that it does not hold what was written. The message has the remedy.
class CatalogDamaged : public Error {
 public:
  enum class Place { file, postgres };

  CatalogDamaged(Place place, std::string_view found);

  bool alters_rights = false;  // Keys and policies can still be read, but may not be what was stored.
  std::string cause;
  std::string description;  // The message, as a clause.
};

}  // namespace crowfly::gateway
