#include "sidecar/s3/direct_get.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <deque>

#include "http/auth/countersignature.h"
#include "platform/text.h"
#include "sdk/client/direct/protocol.h"
#include "sidecar/s3/blocking.h"
#include "sidecar/s3/forward.h"

namespace crowfly::sidecar::s3 {
namespace {

using Claim = Memory::Claim;

constexpr size_t kMaxReadsInFlight = 6;
// An object with a longer layout is read through one window after another.
constexpr size_t kMaxLayoutBytes = 256 << 10;
constexpr std::string_view kRangeHeader = "x-crowfly-range";
constexpr std::string_view kCustomerKeyPrefix = "x-amz-server-side-encryption-customer-";

struct ShortOfMemory : std::runtime_error {
  ShortOfMemory() : std::runtime_error("other clients hold all the buffers") {}
};

// The added headers must not take a request over the gateway's limits, or change what its signature means.
bool may_ask_for_layout(const http::Request& request, const Caller& caller) {
  size_t bytes = request.target.size();
  for (const auto& [name, value] : request.headers) {
    if (name.starts_with("x-crowfly-")) return false;
    bytes += name.size() + value.size();
  }
  return bytes < (24 << 10) && request.headers.size() + caller.target.query.size() < 400 && !request.chunked &&
         request.content_length.value_or(0) == 0 && !caller.signature.covers(protocol::kLayoutHeader) &&
         !caller.signature.covers(http::kCountersignatureHeader);
}

std::string version_in(const ReplyHead& head) {
  return fmt::format("{} {} {}", head.header("etag"), head.header("last-modified"), head.header("x-amz-version-id"));
}

// The body of one reply. It comes from the devices until that fails, and from then on through the gateway.
class Download {
 public:
  Download(Services& services, http::Exchange& exchange, const Caller& caller)
      : services_(services), exchange_(exchange), caller_(caller), context_(caller.key->context) {}

  // `reply` has a layout. False if nothing has been sent, and the request is to be forwarded.
  Task<bool> run(std::unique_ptr<GatewayExchange> reply, layout::Instant asked_at) {
    if (!respond(reply->head)) co_return false;
    for (window_end_ = end_; next_ < end_; reply.reset()) {
      try {
        if (!reply) {
          asked_at = context_.clock->now();
          reply = co_await ask_again();
        }
        if (reply->head.header(protocol::kLayoutHeader).empty()) {
          is_direct_ = false;
          co_await relay_body(services_, *reply, exchange_);
          next_ = window_end_;
        } else {
          co_await read_window(std::move(reply), asked_at);
        }
      } catch (const http::Disconnected&) {
        throw;
      } catch (const std::exception& error) {
        const bool was_direct = std::exchange(is_direct_, false);
        if (was_direct) note_fallback(error);
        if (!exchange_.has_started_response()) co_return false;
        if (!was_direct) throw;
      }
    }
    co_return true;
  }

 private:
  struct Read {
    Memory::Share buffer;
    std::span<std::byte> bytes;
    Future<> done;
  };

  // Gives the reply the head that it would have had without a layout.
  bool respond(const ReplyHead& of_layout) {
    const std::string_view range = of_layout.header(kRangeHeader);
    try {
      size_ = client::decode_reply<protocol::LayoutReply>(of_layout.header(protocol::kLayoutHeader)).layout.size;
    } catch (const std::exception& error) {
      note_fallback(error);
      return false;
    }
    end_ = size_;
    if (range != "whole") {
      const size_t space = range.find(' '), dash = range.find('-'), slash = range.find('/');
      const auto first = platform::parse_number(range.substr(space + 1, dash - space - 1));
      const auto last = platform::parse_number(range.substr(dash + 1, slash - dash - 1));
      if (!first || !last || *first > *last || *last >= size_) return false;
      next_ = *first;
      end_ = *last + 1;
    }
    const std::string_view in_host = of_layout.header(protocol::kBucketHeader);
    path_ = (in_host.empty() ? "" : '/' + std::string(in_host)) + caller_.target.path;
    version_ = version_in(of_layout);
    etag_ = of_layout.header("etag");
    version_id_ = of_layout.header("x-amz-version-id");

    ReplyHead head = of_layout;
    for (const std::string_view name : {protocol::kLayoutHeader, protocol::kBucketHeader, kRangeHeader})
      head.erase(name);
    head.erase("cache-control");
    for (auto& [name, value] : head.headers) {
      if (name == "x-crowfly-cache-control") name = "Cache-Control";
    }
    if (range != "whole") head.headers.emplace_back("Content-Range", range);
    exchange_.respond({range == "whole" ? 200 : 206, std::move(head.headers)}, end_ - next_);
    return true;
  }

  void note_fallback(const std::exception& error) const {
    const bool is_of_memory = dynamic_cast<const ShortOfMemory*>(&error) != nullptr;
    (is_of_memory ? services_.counters.short_of_memory : services_.counters.faulted).Increment();
    spdlog::log(is_of_memory ? spdlog::level::debug : spdlog::level::warn, "a GET of {} goes through the gateway: {}",
                caller_.target.path, error.what());
    if (const auto* fallback = dynamic_cast<const client::FallbackNeeded*>(&error))
      context_.fallbacks.take(client::Direction::read, *fallback);
  }

  // For the next window of the version that the gateway has let the caller read. Its signature may cover its range, or
  // have run out, so the sidecar signs this request.
  Task<std::unique_ptr<GatewayExchange>> ask_again() {
    window_end_ = is_direct_ ? next_ + std::min(window_bytes_, end_ - next_) : end_;
    client::Headers headers{{"range", fmt::format("bytes={}-{}", next_, window_end_ - 1)}, {"if-match", etag_}};
    if (is_direct_) headers.emplace(protocol::kLayoutHeader, protocol::kProtocolVersion);
    for (const auto& [name, value] : exchange_.request().headers) {
      if (name.starts_with(kCustomerKeyPrefix) || name == "user-agent" || name == "referer")
        headers.emplace(name, value);
    }
    for (const auto& [given, value] : caller_.target.query) {
      if (const std::string name = platform::lower_case(given); name.starts_with(kCustomerKeyPrefix))
        headers.emplace(name, value);
    }
    http::Fields query;
    Outgoing outgoing{.stop = exchange_.stop_token()};
    outgoing.render = [&](const client::Endpoint& endpoint) {
      return caller_.key->signed_request(endpoint, "GET", path_, query, headers);
    };
    const std::string range = fmt::format("bytes {}-{}/{}", next_, window_end_ - 1, size_);
    // Naming a version takes a permission of its own, so that comes second unless the caller did it.
    for (bool names_version = http::find(caller_.target.query, "versionId").has_value();; names_version = true) {
      if (names_version) query.emplace_back("versionId", version_id_.empty() ? "null" : version_id_);
      auto reply = co_await services_.gateways.start(outgoing);
      const ReplyHead& head = reply->head;
      const bool is_plain = head.status == 206 && head.header("content-range") == range;
      const bool is_layout = head.status == 200 && head.header(kRangeHeader) == range;
      if ((is_layout || (is_plain && head.length == window_end_ - next_)) && version_in(head) == version_)
        co_return reply;
      if (!names_version && !version_id_.empty()) continue;
      throw std::runtime_error(fmt::format("the gateway answered {} for the rest of that version", head.status));
    }
  }

  Task<> read_window(std::unique_ptr<GatewayExchange> reply, layout::Instant asked_at) {
    auto message = client::decode_reply<protocol::LayoutReply>(reply->head.header(protocol::kLayoutHeader));
    std::optional<Memory::Share> for_layout;
    if (message.form == protocol::LayoutReply::Form::in_body) {
      const uint64_t length = reply->head.length.value_or(kMaxLayoutBytes);
      if (length > kMaxLayoutBytes) {
        window_bytes_ = (window_end_ - next_) / (2 * length / kMaxLayoutBytes);
        if (window_bytes_ < Memory::kBlockBytes) throw std::runtime_error("the layout is too long");
        co_return;
      }
      for_layout = co_await wait_for_memory(length, &Memory::reserve);
      const std::string body = co_await reply->read_text(kMaxLayoutBytes);
      message = client::decode_reply<protocol::LayoutReply>(body);
    }
    reply.reset();
    if (!message.layout.covers(next_, window_end_ - next_))
      throw std::runtime_error("the layout leaves out some bytes");

    const size_t slash = path_.find('/', 1);
    const auto leased = std::make_shared<client::LeasedLayout>();
    leased->bucket = path_.substr(1, slash - 1);
    leased->key = path_.substr(slash + 1);
    leased->lease = {asked_at, message.lease};
    leased->feed = message.feed;
    for (const layout::Piece& piece : message.layout.pieces) client::add_devices(leased->devices, piece.segments);
    leased->reply = std::move(message);
    co_await find_devices(*leased);
    std::optional<client::LeasedLayouts::Pin> pin;
    if (window_end_ - next_ > layout::kChunkBytes) pin.emplace(context_.layouts, leased);
    co_await read_blocks(leased);
  }

  Task<> find_devices(const client::LeasedLayout& leased) {
    context_.devices.set_priority(leased.reply.priority);
    if (caller_.key->has_devices) {
      devices_ = context_.devices.list({});
      const auto is_listed = [this](layout::DeviceId id) {
        return std::ranges::count(devices_->devices, id, &protocol::Device::id) > 0;
      };
      if (devices_->cluster == leased.reply.cluster && std::ranges::all_of(leased.devices, is_listed)) co_return;
    }
    const auto fetch = [&] {
      context_.devices.observe(leased.reply.cluster, leased.devices, one_try());
      devices_ = context_.devices.list(one_try());
      caller_.key->has_devices = true;
    };
    auto fetched = run_on(services_.readers, fetch);
    co_await fetched;
  }

  client::RetryOptions one_try() const { return {exchange_.stop_token(), 1}; }

  Task<Memory::Share> wait_for_memory(size_t bytes, std::optional<Memory::Share> (Memory::*take)(size_t, Claim)) {
    Memory& memory = services_.read_memory;
    for (std::optional<Memory::Wait> wait;;) {
      if (auto share = (memory.*take)(bytes, Claim::need)) co_return std::move(*share);
      if (!wait) wait.emplace(memory);
      const bool is_worth_it = co_await wait->again(exchange_.stop_token());
      if (!is_worth_it) throw ShortOfMemory();
    }
  }

  Task<> read_blocks(const client::LeasedLayoutPtr& leased) {
    std::deque<Read> reads;
    std::exception_ptr failure;
    try {
      while (next_ < window_end_) {
        co_await start_reads(leased, reads);
        const Read read = std::move(reads.front());
        reads.pop_front();
        co_await settle(leased, read.done);
        co_await exchange_.write(read.bytes);
        next_ += read.bytes.size();
        services_.read_memory.note_progress();
        services_.counters.direct_out.Increment(static_cast<double>(read.bytes.size()));
        context_.diagnostics.direct_read_bytes += read.bytes.size();
      }
    } catch (...) {
      failure = std::current_exception();
    }
    for (Read& unwanted : reads) {
      try {
        co_await unwanted.done;
      } catch (const engine::Error&) {  // NOLINT(bugprone-empty-catch): it matters only that the buffer is free
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  // Leaves at least one in flight.
  Task<> start_reads(const client::LeasedLayoutPtr& leased, std::deque<Read>& reads) {
    uint64_t from = next_;
    for (const Read& read : reads) from += read.bytes.size();
    while (from < window_end_ && reads.size() < kMaxReadsInFlight) {
      const uint64_t left = window_end_ - from;
      auto buffer = services_.read_memory.buffer(std::min<uint64_t>(left, Memory::kBlockBytes),
                                                 reads.empty() ? Claim::speed : Claim::read_ahead);
      if (!buffer && !reads.empty()) break;
      if (!buffer) buffer = co_await wait_for_memory(std::min<uint64_t>(left, layout::kChunkBytes), &Memory::buffer);
      services_.read_memory.note_progress();
      // Ending on a chunk boundary spares the next read from fetching that chunk again.
      const std::span<std::byte> room = buffer->bytes();
      const auto bytes = room.first(left <= room.size() ? left : room.size() - from % layout::kChunkBytes);
      Future<> done;
      const engine::Read read{.layout = &leased->reply.layout,
                              .offset = from,
                              .destination = bytes,
                              .cache = context_.devices.cache({})};  // The sidecar's own, so this does not block.
      context_.devices.engine().read({&read, 1}, leased, done.when_done(), exchange_.stop_token());
      reads.push_back({std::move(*buffer), bytes, done});
      from += bytes.size();
    }
  }

  // Returns once the read has given verified bytes that a lease covers.
  Task<> settle(const client::LeasedLayoutPtr& leased, Future<> read) {
    std::optional<engine::Error> fault;
    try {
      co_await read;
    } catch (const engine::Error& error) {
      fault = error;
    }
    const std::stop_token stop = exchange_.stop_token();
    if (stop.stop_requested()) throw http::Disconnected("the connection was cut");
    if (context_.devices.list({})->cluster.id != leased->reply.cluster.id)
      throw std::runtime_error("the endpoint now serves another cluster");
    const layout::Instant now = context_.clock->now();
    if (!fault && context_.layouts.is_covered(*leased, now)) co_return;
    const auto ask_gateway = [&] {
      if (!fault) return context_.layouts.cover(leased, now, {stop});
      // A gateway that has restarted serves its embedded device on another port, which later reads will find.
      if (fault->fault() != engine::Fault::unreachable || context_.devices.changed_since(devices_, one_try()))
        throw engine::Error(*fault);
      throw client::FallbackNeeded(client::FallbackNeeded::Reason::no_fabric, fault->what());
    };
    auto asked = run_on(services_.readers, ask_gateway);
    co_await asked;
  }

  Services& services_;
  http::Exchange& exchange_;
  const Caller& caller_;
  client::Context& context_;
  std::string path_;  // With the bucket.
  std::string version_;
  std::string etag_;
  std::string version_id_;
  uint64_t size_ = 0;
  uint64_t next_ = 0;  // To be sent.
  uint64_t end_ = 0;
  uint64_t window_end_ = 0;
  uint64_t window_bytes_ = UINT64_MAX;
  bool is_direct_ = true;
  std::shared_ptr<const protocol::DeviceList> devices_;
};

}  // namespace

Task<bool> get_directly(Services& services, http::Exchange& exchange, const Caller& caller) {
  client::Context& context = caller.key->context;
  if (!may_ask_for_layout(exchange.request(), caller) || !context.fallbacks.try_direct(client::Direction::read))
    co_return false;
  // The gateway ignores this header unless the request is a GetObject, which only it can tell for sure.
  http::Fields more;
  more.emplace_back(protocol::kLayoutHeader, protocol::kProtocolVersion);
  if (caller.signature.presigned) {
    more.emplace_back(http::kCountersignatureHeader,
                      http::countersign(caller.key->credentials.secret_key, caller.signature));
  }
  const Outgoing outgoing = unchanged(services, exchange, std::move(more));
  const layout::Instant asked_at = context.clock->now();
  std::unique_ptr<GatewayExchange> reply = co_await services.gateways.start(outgoing);
  if (reply->head.header(protocol::kLayoutHeader).empty()) {
    if (!reply->head.header(protocol::kDeclinedHeader).empty()) services.counters.declined.Increment();
    reply->head.erase(protocol::kDeclinedHeader);
    co_await relay_reply(services, *reply, exchange, false);
    services.counters.forwarded.Increment();
    co_return true;
  }
  Download download(services, exchange, caller);
  const bool is_served = co_await download.run(std::move(reply), asked_at);
  if (is_served) services.counters.direct.Increment();
  co_return is_served;
}

}  // namespace crowfly::sidecar::s3
