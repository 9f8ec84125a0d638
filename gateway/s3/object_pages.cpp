#include "gateway/s3/object_pages.h"

#include <algorithm>
#include <list>

#include "gateway/s3/checksums.h"
#include "gateway/s3/operations.h"
#include "gateway/s3/xml.h"

namespace crowfly::gateway::s3 {
namespace {

constexpr size_t kMaxPagesAhead = 4;
constexpr size_t kLeastKeysToReadOn = 500;  // Whoever asks for fewer is often only looking whether there are any.

// Grows the string once, not for each piece.
template <class... Pieces>
void append(std::string& out, const Pieces&... pieces) {
  const size_t start = out.size();
  out.resize(start + (std::string_view(pieces).size() + ...));
  char* next = &out[start];
  ((next += std::string_view(pieces).copy(next, std::string_view::npos)), ...);
}

// For one network thread, since a client that pages keeps its connection.
class PagesAhead {
 public:
  Future<RenderedListing> take_or_start(Catalog& catalog, const ListQuery& query, const EntryStyle& style) {
    const std::optional<uint64_t> era = catalog.era();
    is_quiet_ = era && era == era_;
    era_ = era;
    if (!is_quiet_) pages_.clear();
    const auto found = std::ranges::find_if(pages_, [&](const Page& page) {
      return page.query == query && page.query.bucket.id == query.bucket.id && page.style == style;
    });
    if (found == pages_.end()) return start(catalog, query, style);
    Future<RenderedListing> listing = std::move(found->listing);
    pages_.erase(found);
    return listing;
  }

  // It is taken only if the era is then still the one from before it began.
  void read_on(Catalog& catalog, const ListQuery& query, const EntryStyle& style) {
    if (!is_quiet_) return;
    if (pages_.size() == kMaxPagesAhead) pages_.pop_front();
    pages_.push_back({query, style, start(catalog, query, style)});
  }

 private:
  struct Page {
    ListQuery query;
    EntryStyle style;
    Future<RenderedListing> listing;
  };

  static Future<RenderedListing> start(Catalog& catalog, const ListQuery& query, const EntryStyle& style) {
    return catalog.list_objects(
        query, [renderer = EntryRenderer(style)](const ListedObject& object, std::string& out) mutable {
          out.append("<Contents>");
          renderer.render(object, /*is_marker=*/false, out);
          out.append("</Contents>");
        });
  }

  std::optional<uint64_t> era_;
  bool is_quiet_ = false;  // Since the listing before.
  std::list<Page> pages_;
};

}  // namespace

EntryRenderer::EntryRenderer(EntryStyle style) : url_encoded_(style.url_encoded), owner_(std::move(style.owner)) {}

// The key is the only text here that a user chose.
void EntryRenderer::render(const ListedObject& object, bool is_marker, std::string& out) {
  const auto& [key, summary] = object;
  std::string& date = dates_[seconds_of(summary.modified_at)];
  if (date.empty()) date = http::iso_date(seconds_of(summary.modified_at));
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

Task<RenderedListing> page_of_objects(Catalog& catalog, ListQuery query, EntryStyle style) {
  thread_local PagesAhead ahead;
  Future<RenderedListing> started = ahead.take_or_start(catalog, query, style);
  RenderedListing listing = co_await started;
  if (listing.truncated && query.limit >= kLeastKeysToReadOn) {
    query.after = listing.last;
    ahead.read_on(catalog, query, style);
  }
  co_return listing;
}

}  // namespace crowfly::gateway::s3
