#include "sidecar/s3/direct_put.h"

#include <spdlog/spdlog.h>

#include <set>

#include "http/payload.h"
#include "http/xml_response.h"
#include "platform/text.h"
#include "protocol/data/put_check.h"
#include "sdk/client/direct/blob_upload.h"
#include "sdk/client/direct/protocol.h"
#include "sidecar/s3/blocking.h"

namespace crowfly::sidecar::s3 {
namespace {

constexpr size_t kMaxCheckReplyBytes = 256 << 10;

// Nothing for a request that is too small to gain, or that JSON would not carry exactly.
std::optional<uint64_t> size_to_write(const Services& services, const http::Request& request) {
  const auto decoded = http::find(request.headers, "x-amz-decoded-content-length");
  const auto size = decoded ? platform::parse_number(*decoded) : request.content_length;
  if (!size || *size < services.min_direct_write_bytes || !platform::is_text(request.target)) return std::nullopt;
  std::set<std::string_view> names;
  for (const auto& [name, value] : request.headers) {
    if (!names.insert(name).second || !platform::is_text(value)) return std::nullopt;
  }
  return size;
}

// The gateway's own words about a commit, as if they were about the PUT.
std::optional<http::Response> as_refusal_of(const std::string& resource, const Error& error) {
  // These are about the reservation, of which the client knows nothing.
  if (error.kind() != ErrorKind::service || error.reply() == nullptr || error.code() == "InvalidLayout")
    return std::nullopt;
  pugi::xml_document document;
  document.load_buffer(error.reply()->body.data(), error.reply()->body.size());
  const pugi::xml_node root = document.child("Error");
  if (root.empty()) return std::nullopt;
  root.child("Resource").text() = http::legible(resource).c_str();
  http::Response response = http::xml_response(root);
  response.status = error.http_status();
  for (const auto& [name, value] : error.reply()->headers) {
    if (name == "x-amz-request-id" || name == "retry-after") response.headers.emplace_back(name, value);
  }
  return response;
}

class DirectPut {
 public:
  DirectPut(Services& services, http::Exchange& exchange, const Caller& caller, uint64_t size)
      : services_(services), exchange_(exchange), caller_(caller), context_(caller.key->context), size_(size) {}

  // False if the request is to be forwarded, so that any refusal is the gateway's own.
  Task<bool> prepare() {
    const bool has_memory = co_await take_memory();
    if (!has_memory) {
      services_.counters.short_of_memory.Increment();
      co_return false;
    }
    try {
      const bool is_allowed = co_await check();
      if (!is_allowed) co_return false;
      auto reserved = run_on(services_.writers, [this] { reserve(); });
      co_await reserved;
      co_return true;
    } catch (const client::FallbackNeeded& fallback) {
      const bool is_fault = fallback.reason() == client::FallbackNeeded::Reason::no_fabric;
      (is_fault ? services_.counters.faulted : services_.counters.declined).Increment();
      context_.fallbacks.take(client::Direction::write, fallback);
    } catch (const http::Error&) {
      throw;
    } catch (const std::exception& error) {
      services_.counters.declined.Increment();
      spdlog::debug("a PUT of {} goes through the gateway: {}", caller_.target.path, error.what());
    }
    co_return false;
  }

  Task<> run() {
    std::exception_ptr failure;
    try {
      co_await store();
    } catch (...) {
      failure = std::current_exception();
    }
    if (!failure) co_return;
    // Before the client hears of it, so that a retry finds the space free.
    try {
      if (writing_) co_await *writing_;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure is the one to tell
    }
    auto released = run_on(services_.writers, [this] { upload_.reset(); });
    co_await released;
    refuse(failure);
  }

 private:
  Task<bool> take_memory() {
    Memory& memory = services_.write_memory;
    const size_t bytes = std::min<uint64_t>(size_, Memory::kBlockBytes);
    for (Memory::Wait wait(memory);;) {
      if (wait.is_near_the_front()) {
        overhead_ = memory.reserve(services_.write_overhead_bytes, Memory::Claim::need);
        for (auto& buffer : buffers_) buffer = memory.buffer(bytes, Memory::Claim::need);
      }
      if (overhead_ && buffers_[0] && buffers_[1]) break;
      overhead_.reset();
      buffers_ = {};
      const bool is_worth_it = co_await wait.again(exchange_.stop_token());
      if (!is_worth_it) co_return false;
    }
    memory.note_progress();
    co_return true;
  }

  // The gateway judges the client's own request, and says what it names.
  Task<bool> check() {
    const http::Request& request = exchange_.request();
    protocol::CheckPutRequest message{request.target};
    message.headers.insert(request.headers.begin(), request.headers.end());
    const std::string json = protocol::encode(message);
    Outgoing outgoing{.stop = exchange_.stop_token()};
    outgoing.render = [&](const client::Endpoint& endpoint) {
      return caller_.key->signed_request(endpoint, "POST", std::string(protocol::kRoutePrefix) + "check-put", {},
                                         {{"content-type", "application/json"}}, json);
    };
    const auto reply = co_await services_.gateways.start(outgoing);
    const std::string body = co_await reply->read_text(kMaxCheckReplyBytes);
    if (reply->head.status != 200) {
      // Later PUTs then do not ask, and add no denials to the audit log. The PUT's own denials say other things.
      const Error error = client::refusal(caller_.target.path, {reply->head.status, {}, body});
      if (client::lacks_direct_access(error) && body.find("needs a key with direct access") != std::string::npos)
        throw client::FallbackNeeded(client::FallbackNeeded::Reason::no_permission, error.what());
      services_.counters.declined.Increment();
      co_return false;
    }
    checked_ = client::decode_reply<protocol::CheckPutReply>(body);
    co_return true;
  }

  void reserve() {
    const PutRequest request{
        .bucket = checked_.bucket, .key = checked_.key, .size = size_, .stop = exchange_.stop_token()};
    upload_ = client::BlobUpload::open_relayed(context_, request, {checked_.upload_id, checked_.part_number},
                                               checked_.headers);
    services_.write_overhead_bytes = upload_->overhead_bytes(Memory::kBlockBytes);
    overhead_->resize(upload_->overhead_bytes(Memory::kBlockBytes));
  }

  // One buffer fills, and is hashed, while the other is written.
  Task<> store() {
    const http::Fields headers(checked_.headers.begin(), checked_.headers.end());
    http::Payload payload(exchange_, headers, caller_.signature);
    if (payload.size() != size_) throw std::logic_error("the gateway found another length");
    const auto required = layout::s3_algorithm(checked_.checksum_algorithm);
    payload.compute_for_storage(required);
    for (uint64_t received = 0, turn = 0; received < size_; ++turn) {
      const std::span<std::byte> room = buffers_.at(turn % 2)->bytes();
      const auto bytes = room.first(std::min<uint64_t>(room.size(), size_ - received));
      for (size_t filled = 0; filled < bytes.size();) {
        const size_t more = co_await payload.read(bytes.subspan(filled));
        filled += more;
      }
      received += bytes.size();
      co_await finish_write();
      writing_ = run_on(services_.writers, [this, bytes] { upload_->write_chunks(bytes); });
      services_.write_memory.note_progress();
      services_.counters.direct_in.Increment(static_cast<double>(bytes.size()));
    }
    const http::Digests digests = co_await payload.finish();
    co_await finish_write();

    PutResult result;
    const auto commit = [&] {
      result = upload_->commit_relayed(*digests.checksum, digests.md5);
      upload_.reset();
    };
    auto committed = run_on(services_.writers, commit);
    co_await committed;
    // Some clients list a part with any checksum that they are given, so a part reports only one that was asked for.
    const bool shows_checksum = checked_.upload_id.empty() || required || payload.has_checksum();
    http::Response response{200, {{"ETag", result.etag}}};
    for (const auto& [name, value] : result.headers) {
      const bool is_shown = name.starts_with("x-amz-") && (shows_checksum || !name.starts_with("x-amz-checksum-"));
      if (is_shown && !checked_.reply_headers.contains(name)) response.headers.emplace_back(name, value);
    }
    response.headers.insert(response.headers.end(), checked_.reply_headers.begin(), checked_.reply_headers.end());
    exchange_.respond(std::move(response));
  }

  Task<> finish_write() {
    if (!writing_) co_return;
    Future<> written = *writing_;
    writing_.reset();
    co_await written;
  }

  void refuse(const std::exception_ptr& failure) {
    const http::Fields headers(checked_.reply_headers.begin(), checked_.reply_headers.end());
    try {
      std::rethrow_exception(failure);
    } catch (const http::Error& error) {
      throw http::Error(error).with_headers(headers);
    } catch (const Error& error) {
      if (auto response = as_refusal_of('/' + checked_.bucket + '/' + checked_.key, error)) {
        response->headers.insert(response->headers.end(), headers.begin(), headers.end());
        return exchange_.respond(std::move(*response));
      }
      // A reply that made no sense may have been to the commit.
      const bool leaves_doubt = error.kind() == ErrorKind::outcome_unknown || error.kind() == ErrorKind::protocol;
      throw http::Error(leaves_doubt ? http::Code::internal_error : http::Code::service_unavailable,
                        std::string("The sidecar's write failed: ") + error.what() +
                            (leaves_doubt ? "." : ". Nothing was stored; try again."))
          .with_headers(headers);
    }
  }

  Services& services_;
  http::Exchange& exchange_;
  const Caller& caller_;
  client::Context& context_;
  const uint64_t size_;
  std::optional<Memory::Share> overhead_;
  std::array<std::optional<Memory::Share>, 2> buffers_;
  protocol::CheckPutReply checked_;
  std::unique_ptr<client::BlobUpload> upload_;  // It blocks, even to be destroyed, so only the writers touch it.
  std::optional<Future<>> writing_;
};

}  // namespace

Task<bool> put_directly(Services& services, http::Exchange& exchange, const Caller& caller) {
  const auto size = size_to_write(services, exchange.request());
  if (!size || !caller.key->context.fallbacks.try_direct(client::Direction::write)) co_return false;
  DirectPut put(services, exchange, caller, *size);
  const bool is_prepared = co_await put.prepare();
  if (!is_prepared) co_return false;
  co_await put.run();
  services.counters.direct.Increment();
  co_return true;
}

}  // namespace crowfly::sidecar::s3
