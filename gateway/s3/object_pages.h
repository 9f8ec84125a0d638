#pragma once

// The objects of a listing, as XML.

#include <map>
#include <string>

#include "gateway/catalog/catalog.h"
#include "gateway/http/dates.h"

namespace crowfly::gateway::s3 {

struct EntryStyle {
  bool url_encoded = false;
  std::string owner;  // As XML, if it is shown.

  bool operator==(const EntryStyle&) const = default;
};

// Appends what <Contents>, <Version> and <DeleteMarker> have in common. A tree would be slow to build.
class EntryRenderer {
 public:
  explicit EntryRenderer(EntryStyle style);
  void render(const ListedObject& object, bool is_marker, std::string& out);

 private:
  bool url_encoded_;
  std::string owner_;
  std::map<http::Seconds, std::string> dates_;  // Neighbours were often written together.
};

// While nothing is being committed, the page after a long one is made ready as the client works through this one.
Task<RenderedListing> page_of_objects(Catalog& catalog, ListQuery query, EntryStyle style);

}  // namespace crowfly::gateway::s3
