#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "layout/checksum.h"
#include "platform/text.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"

namespace crowfly::client::s3 {
namespace {

constexpr uint64_t kNoEnd = std::numeric_limits<int64_t>::max();

// The checksum of all the bytes, if the reply has one. That of a multipart object may be one of its parts' checksums.
std::optional<layout::Checksum> whole_checksum(const HttpReply& reply) {
  const std::string_view type = reply.header("x-amz-checksum-type");
  const bool may_have_parts = reply.header("etag").find('-') != std::string_view::npos;
  if (type.empty() ? may_have_parts : type != "FULL_OBJECT") return std::nullopt;
  for (const layout::Algorithm algorithm : layout::kS3Algorithms) {
    const auto digest = platform::from_base64(reply.header(layout::header_name(algorithm)));
    if (digest && digest->size() == layout::digest_bytes(algorithm)) return layout::Checksum{algorithm, *digest};
  }
  return std::nullopt;
}

// One GET, over as many replies as it takes.
class Get {
 public:
  Get(Service& service, const GetRequest& request, const ObjectInfo* settled,
      const std::function<void(std::optional<uint64_t>)>& begin, const Sink& sink)
      : service_(service),
        request_(request),
        begin_(begin),
        sink_(sink),
        end_(request.offset < kNoEnd && request.length.value_or(kNoEnd) < kNoEnd - request.offset
                 ? request.offset + *request.length
                 : kNoEnd),
        ranged_(request.offset > 0 || request.length),
        conditions_(request.conditions),
        version_id_(request.version_id) {
    if (settled == nullptr) return;
    if (settled->etag.empty()) fail(ErrorKind::protocol, "the server gave no ETag to tell the object's versions apart");
    settle_on(*settled);
  }

  GetResult run() {
    Call call = Call::on_object("GET", request_.bucket, request_.key);
    call.headers["x-amz-checksum-mode"] = "ENABLED";
    add_customer_key(call.headers, request_.customer_key);
    call.retry.stop = request_.stop;
    call.handler = {[this](const HttpReply& head) { return accept(head); },
                    [this](std::span<const std::byte> bytes) { take(bytes); }};
    call.resume = [this](Call& again) { return resume(again); };
    aim(call);
    HttpReply reply = service_.ask(call);
    // Reading by version id is a permission of its own, which a caller who named no version may lack.
    if (reply.status == 403 && request_.version_id.empty() && !call.query.empty()) {
      names_version_ = false;
      aim(call);
      reply = service_.ask(call);
    }
    if (!reply.ok()) throw refusal(call.subject, reply);

    if (end_ == kNoEnd) result_.info.size = end_ = position();
    if (position() != end_) fail(ErrorKind::protocol, "the server sent fewer bytes than it said");
    if (hasher_ && hasher_->finish() != *expected_) {
      fail(ErrorKind::corrupt, fmt::format("the bytes do not match the object's {}", name(expected_->algorithm)));
    }
    result_.matched_checksum = hasher_.has_value();
    return std::move(result_);
  }

 private:
  uint64_t position() const { return request_.offset + result_.bytes; }

  std::string range() const {
    return end_ == kNoEnd ? fmt::format("bytes={}-", position()) : fmt::format("bytes={}-{}", position(), end_ - 1);
  }

  // The id tells apart versions that have one ETag, and the ETag those that had the id "null" in turn.
  void settle_on(const ObjectInfo& info) {
    if (!info.etag.empty()) conditions_ = {.if_match = info.etag};
    if (!info.version_id.empty()) version_id_ = info.version_id;
  }

  // At what is still to come.
  void aim(Call& call) const {
    call.query.clear();
    if (names_version_ && !version_id_.empty()) call.query.emplace_back("versionId", version_id_);
    add_headers(call.headers, conditions_);
    if (ranged_ || result_.bytes > 0) call.headers["range"] = range();
  }

  [[noreturn]] void fail(ErrorKind kind, const std::string& cause) const {
    throw Error(kind, object_url(request_.bucket, request_.key) + ": " + cause);
  }

  // The whole object's, if the reply says.
  std::optional<uint64_t> size_in(const HttpReply& head) const {
    if (head.status == 206) {
      const std::string_view range = head.header("content-range");
      if (!range.starts_with(fmt::format("bytes {}-", position())))
        fail(ErrorKind::protocol, "the server sent another range");
      return parse_number(range.substr(range.find('/') + 1));
    }
    std::optional<uint64_t> size;
    if (!head.header("content-length").empty()) size = parse_number(head.header("content-length"));
    // A server may answer a range that is all of the object as if there were none.
    if (position() > 0 || (end_ != kNoEnd && size.value_or(kNoEnd) > end_)) {
      fail(ErrorKind::protocol, "the server ignored the range");
    }
    return size;
  }

  BodyUse accept(const HttpReply& head) {
    const std::optional<uint64_t> size = size_in(head);
    check_version(object_url(request_.bucket, request_.key), version_id_, head.header(kVersionHeader));
    const std::string& wanted = conditions_.if_match;
    if (wanted.starts_with('"') && wanted.find(',') == std::string::npos && head.header("etag") != wanted) {
      fail(ErrorKind::protocol, "the server ignored If-Match, and sent another version");
    }
    if (std::exchange(started_, true)) {
      if (head.header("etag") != result_.info.etag || result_.info.etag.empty()) {
        fail(ErrorKind::protocol, "the reply broke off, and the rest may be another version's");
      }
      return BodyUse::stream;
    }
    if (size && *size < position()) fail(ErrorKind::protocol, "the server sent a range past the object's end");
    result_.info = object_info(head, size.value_or(0));
    settle_on(result_.info);
    if (size) end_ = std::min(end_, *size);
    if (!ranged_) expected_ = whole_checksum(head);
    if (expected_) hasher_.emplace(expected_->algorithm);
    begin_(size ? std::optional(end_ - position()) : std::nullopt);
    return BodyUse::stream;
  }

  void take(std::span<const std::byte> bytes) {
    throw_if_stopped(request_.stop);
    if (bytes.size() > end_ - position()) fail(ErrorKind::protocol, "the server sent more bytes than were asked for");
    if (hasher_) hasher_->update(bytes);
    result_.bytes += bytes.size();
    service_.diagnostics().gateway_read_bytes += bytes.size();
    sink_(bytes);
  }

  bool resume(Call& call) {
    aim(call);
    return result_.bytes != std::exchange(bytes_at_last_resume_, result_.bytes);
  }

  Service& service_;
  const GetRequest& request_;
  const std::function<void(std::optional<uint64_t>)>& begin_;
  const Sink& sink_;
  uint64_t end_;
  const bool ranged_;
  Conditions conditions_;
  std::string version_id_;
  bool names_version_ = true;
  bool started_ = false;
  uint64_t bytes_at_last_resume_ = 0;
  std::optional<layout::Checksum> expected_;
  std::optional<layout::Hasher> hasher_;
  GetResult result_;
};

}  // namespace

GetResult get_object(Service& service, const GetRequest& request, const ObjectInfo* settled,
                     const std::function<void(std::optional<uint64_t>)>& begin, const Sink& sink) {
  return Get(service, request, settled, begin, sink).run();
}

}  // namespace crowfly::client::s3
