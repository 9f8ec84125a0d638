#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/api/authorise.h"
#include "gateway/api/checksums.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/s3/handlers.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

using Kind = Selection::Kind;

constexpr size_t kMaxLayoutShards = 100'000;

class ResponseBody : public Sink {
 public:
  ResponseBody(http::Exchange& exchange, Metrics& metrics) : exchange_(exchange), metrics_(metrics) {}

  Task<> write(std::span<const std::byte> bytes) override {
    metrics_.count_payload_out(bytes.size());
    return exchange_.write(bytes);
  }

 private:
  http::Exchange& exchange_;
  Metrics& metrics_;
};

Selection selection_of(const Call& call) {
  const auto range = call.header("range");
  if (const auto part = call.number("partNumber", 1, protocol::kMaxParts)) {
    if (range) throw Error(Code::invalid_request, "Cannot specify both Range header and partNumber query parameter");
    return {Kind::part, *part};
  }
  return range ? parse_range(*range).value_or(Selection{}) : Selection{};
}

Error outside_the_object(const Call& call, const Selection& selection, const Object& object) {
  if (selection.kind == Kind::part) {
    return {Code::invalid_part,
            "The object has no part of that number.",
            {{"PartNumberRequested", std::to_string(selection.first)},
             {"ActualPartCount", std::to_string(std::max(object.parts, 1U))}}};
  }
  const std::string size = std::to_string(object.summary.size);
  return Error(Code::invalid_range, "The requested range is not satisfiable",
               {{"RangeRequested", std::string(call.header("range").value_or(""))}, {"ActualObjectSize", size}})
      .with_headers({{"Content-Range", "bytes */" + size}});
}

Fields headers_of(const Call& call, const ObjectName& name, const Selection& selection, const Resolved& resolved) {
  const Object& object = resolved.object;
  Fields headers;
  headers.reserve(12);
  headers.emplace_back("ETag", quoted(object.summary.etag));
  headers.emplace_back("Last-Modified", platform::http_date(seconds_of(object.summary.modified_at)));
  headers.emplace_back("Accept-Ranges", "bytes");
  add_attributes(headers, object.metadata.attributes, call.query);
  add_version(headers, resolved.bucket.shown(object.version));
  add_expiry(headers, resolved.expiry);
  add_encryption(headers, object.metadata.encryption.kind);
  const Fields& tags = object.metadata.tags;
  const auto shows = [&](access::Action action) { return may(call, *call.rules, on_object(action, name, tags)); };
  Lock lock = object.metadata.lock;
  if (lock.retention && !shows("GetObjectRetention")) lock.retention.reset();
  if (lock.legal_hold && !shows("GetObjectLegalHold")) lock.legal_hold.reset();
  add_lock(headers, lock);
  if (!tags.empty() && shows("GetObjectTagging"))
    headers.emplace_back("x-amz-tagging-count", std::to_string(tags.size()));
  if (selection.kind == Kind::part && object.parts > 0) {
    headers.emplace_back("x-amz-mp-parts-count", std::to_string(object.parts));
  }
  if (call.header("x-amz-checksum-mode") == "ENABLED" && resolved.span_checksum) {
    add_checksum(headers, resolved.span_checksum, false);
    const auto& whole = object.summary.checksum;
    if (whole) headers.emplace_back("x-amz-checksum-type", checksum_type(whole->composite_parts > 0));
  }
  return headers;
}

// Empty for a reply of 200.
std::string content_range(const Selection& selection, const Resolved& resolved) {
  const auto [offset, length] = *resolved.span;
  if (selection.kind == Kind::all || length == 0) return {};
  return "bytes " + std::to_string(offset) + '-' + std::to_string(offset + length - 1) + '/' +
         std::to_string(resolved.object.summary.size);
}

// Why a request that asks for a layout gets none. Empty if it gets one.
std::string_view layout_refusal(const Call& call, std::string_view versions, const Resolved& resolved) {
  const auto offered = platform::split_list(versions, ',');
  if (std::count(offered.begin(), offered.end(), protocol::kProtocolVersion) == 0) return "no common protocol version";
  if (call.signature.presigned && !call.signature.covers(protocol::kLayoutHeader)) return "the header is not signed";
  if (!call.caller || call.caller->direct == protocol::DirectAccess::none) return "the key has no direct access";
  if (!reaches_pool(*call.caller, resolved.bucket.pool)) return "the bucket is in another pool than the key's";
  if (resolved.object.metadata.encryption.is_on() && !call.is_over_tls())
    return "the object is encrypted, and keys travel only over HTTPS";
  size_t shards = 0;
  for (const layout::Piece& piece : resolved.layout.pieces) {
    for (const layout::Segment& segment : piece.segments) shards += segment.shards.size();
  }
  return shards > kMaxLayoutShards ? "the layout is too large; ask for ranges" : "";
}

// A range's layout shows nothing of the other blobs' generations, so its stamp stands for that range alone.
std::string stamp_of(const layout::ClusterId& cluster, const Resolved& resolved) {
  std::string stamp = cluster.hex().substr(0, 8) + '.' + std::to_string(number(resolved.object.row));
  uint64_t moves = 0;
  for (const layout::Piece& piece : resolved.layout.pieces) moves += piece.blob.generation - 1;
  if (moves > 0) stamp += '.' + std::to_string(moves);
  const auto [offset, length] = *resolved.span;
  if (length < resolved.layout.size) stamp += '@' + std::to_string(offset) + '+' + std::to_string(length);
  return stamp;
}

void respond_with_layout(Call& call, const S3Services& services, Resolved& resolved, Fields headers, bool is_head) {
  using Form = protocol::LayoutReply::Form;
  const std::string stamp = stamp_of(services.cluster.id, resolved);
  protocol::LayoutReply reply{Form::layout,
                              services.cluster,
                              resolved.bucket.id,
                              resolved.object.row,
                              stamp,
                              feed_for(call, resolved.feed),
                              services.lease,
                              std::move(resolved.layout),
                              call.caller->direct_priority};
  if (call.header(protocol::kHaveHeader) == reply.stamp) reply.form = Form::unchanged;
  if (!is_head) services.metrics.count_layout(resolved.span->length);
  std::string header = encode(reply);
  std::string body;
  if (header.size() > protocol::kMaxLayoutHeaderBytes) {
    reply.form = Form::in_body;
    body = std::exchange(header, encode(reply));
  }
  // The object's own Cache-Control is still its metadata, but must not let a proxy keep a lease.
  for (auto& [name, value] : headers) {
    if (name == "Cache-Control") name = "x-crowfly-cache-control";
  }
  headers.emplace_back("Cache-Control", "no-store");
  if (call.bucket_is_in_host) headers.emplace_back(protocol::kBucketHeader, call.bucket);
  headers.emplace_back(protocol::kLayoutHeader, std::move(header));
  call.respond({200, std::move(headers), std::move(body)},
               is_head ? std::optional(resolved.span->length) : std::nullopt);
}

}  // namespace

Task<> get_object(Call& call, const S3Services& services) {
  Store& store = services.store;
  const bool is_head = call.method() == "HEAD";
  const auto layout_versions = call.header(protocol::kLayoutHeader);
  const bool with_layout = !is_head || layout_versions;
  const ObjectName name = object_named(call);
  Selection selection = selection_of(call);
  const std::string customer_key = customer_key_in(call, call.headers);
  auto leased = co_await store.open(name, selection, with_layout);
  const auto if_range = call.header("if-range");
  if (if_range && call.header("range") && !if_range_holds(*if_range, leased->resolved.object.summary)) {
    selection = {};
    leased = co_await store.open(name, selection, with_layout);
  }

  validate_admission(call);
  Resolved& resolved = leased->resolved;
  // Another object may have taken the place of the one whose tags were judged.
  if (asks_about(call.caller.get(), *call.rules, access::Fact::Kind::existing_tag))
    require(call, *call.rules, on_object("GetObject", name, resolved.object.metadata.tags));
  store.unlock(resolved, customer_key);
  http::Response response{200, headers_of(call, name, selection, resolved)};
  if (check_read_conditions(call.headers, "", resolved.object.summary)) {
    // A client would check the empty body against the object's checksum.
    std::erase_if(response.headers, [](const auto& one) { return one.first.starts_with("x-amz-checksum-"); });
    response.status = 304;
    co_return call.respond(std::move(response));
  }
  if (!resolved.span) throw outside_the_object(call, selection, resolved.object);
  const std::string range = content_range(selection, resolved);

  if (layout_versions) {
    const std::string_view refusal = layout_refusal(call, *layout_versions, resolved);
    if (refusal.empty()) {
      response.headers.emplace_back("x-crowfly-range", range.empty() ? "whole" : range);
      co_return respond_with_layout(call, services, resolved, std::move(response.headers), is_head);
    }
    response.headers.emplace_back(protocol::kDeclinedHeader, refusal);
  }

  if (!range.empty()) {
    response.status = 206;
    response.headers.emplace_back("Content-Range", range);
  }
  call.respond(std::move(response), resolved.span->length);
  if (is_head) co_return;
  ResponseBody body(call.exchange, services.metrics);
  try {
    co_await store.read(leased, body, call.share());
  } catch (const Error& error) {
    if (error.code() != Code::layout_expired) throw;
    throw Error(Code::service_unavailable, error.what());  // Which an S3 client knows to retry.
  } catch (const engine::Error& error) {
    if (!resolved.is_cached || error.fault() == engine::Fault::cancelled) throw;
    if (error.shows_damage()) spdlog::warn("evicting a cached object that is damaged: {}", error.what());
    store.caches.evict_soon({resolved.object.row});
    throw no_such_key(name.key);
  }
}

}  // namespace crowfly::gateway::api
