#include "gateway/api/s3/object_pages.h"

#include <algorithm>

#include "gateway/api/checksums.h"
#include "gateway/api/operations.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {
namespace {

// Grows the string once, not for each piece.
template <class... Pieces>
void append(std::string& out, const Pieces&... pieces) {
  const size_t start = out.size();
  out.resize(start + (std::string_view(pieces).size() + ...));
  char* next = &out[start];
  ((next += std::string_view(pieces).copy(next, std::string_view::npos)), ...);
}

}  // namespace

EntryRenderer::EntryRenderer(EntryStyle style) : url_encoded_(style.url_encoded), owner_(std::move(style.owner)) {}

// The key is the only text here that a user chose.
void EntryRenderer::render(const ListedObject& object, bool is_marker, std::string& out) {
  const auto& [key, summary] = object;
  std::string& date = dates_[seconds_of(summary.modified_at)];
  if (date.empty()) date = platform::iso_date(seconds_of(summary.modified_at));
  append(out, "<Key>", url_encoded_ ? sigv4::encode_path(key) : xml_escaped(key), "</Key><LastModified>", date,
         "</LastModified>", owner_);
  if (is_marker) return;
  append(out, "<ETag>\"", summary.etag, "\"</ETag>");
  if (summary.checksum) {
    append(out, "<ChecksumAlgorithm>", name(summary.checksum->value.algorithm), "</ChecksumAlgorithm><ChecksumType>",
           checksum_type(summary.checksum->composite_parts > 0), "</ChecksumType>");
  }
  append(out, "<Size>", std::to_string(summary.size), "</Size><StorageClass>STANDARD</StorageClass>");
}

Future<RenderedListing> page_of_objects(ObjectCatalog& catalog, ListQuery query, EntryStyle style) {
  return catalog.list_objects(std::move(query), [renderer = EntryRenderer(std::move(style))](const ListedObject& object,
                                                                                             std::string& out) mutable {
    out.append("<Contents>");
    renderer.render(object, /*is_marker=*/false, out);
    out.append("</Contents>");
  });
}

}  // namespace crowfly::gateway::api
