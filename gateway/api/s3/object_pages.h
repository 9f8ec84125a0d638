#pragma once

// The objects of a listing, as XML.

#include <map>
#include <string>

#include "gateway/catalog/catalog.h"
#include "platform/dates.h"

namespace crowfly::gateway::api {

struct EntryStyle {
  bool url_encoded = false;
  std::string owner;  // As XML, if it is shown.
};

// Appends what <Contents>, <Version> and <DeleteMarker> have in common. A tree would be slow to build.
class EntryRenderer {
 public:
  explicit EntryRenderer(EntryStyle style);
  void render(const ListedObject& object, bool is_marker, std::string& out);

 private:
  bool url_encoded_;
  std::string owner_;
  std::map<platform::Seconds, std::string> dates_;  // Neighbours were often written together.
};

Future<RenderedListing> page_of_objects(ObjectCatalog& catalog, ListQuery query, EntryStyle style);

}  // namespace crowfly::gateway::api
