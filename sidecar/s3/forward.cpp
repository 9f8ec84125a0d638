#include "sidecar/s3/forward.h"

#include <fmt/core.h>

#include "platform/async/future.h"
#include "platform/text.h"

namespace crowfly::sidecar::s3 {
namespace {

// A large buffer while memory is plentiful, and otherwise a small one of its own, so that forwarding never waits.
class RelayBuffer {
 public:
  RelayBuffer(Memory& memory, std::optional<uint64_t> body_bytes)
      : memory_(memory), wanted_bytes_(std::min<uint64_t>(kLargeBytes, body_bytes.value_or(kLargeBytes))) {}

  std::span<std::byte> bytes() {
    if (!large_ && wanted_bytes_ > kSmallBytes) large_ = memory_.buffer(wanted_bytes_, Memory::Claim::read_ahead);
    if (large_) return large_->bytes();
    small_.resize(kSmallBytes);
    return small_;
  }

 private:
  static constexpr size_t kSmallBytes = 8 << 10;
  static constexpr size_t kLargeBytes = 128 << 10;

  Memory& memory_;
  const size_t wanted_bytes_;
  std::optional<Memory::Share> large_;
  std::vector<std::byte> small_;
};

struct BodyProgress {
  bool may_be_complete = false;  // At the gateway.
  bool has_ended = false;
  bool is_unwanted = false;
  std::string gateway_fault;
  std::exception_ptr client_fault;
};

Task<> send_body(Services& services, http::Exchange& exchange, GatewayExchange& gateway, BodyProgress& progress) {
  const http::Request& request = exchange.request();
  RelayBuffer buffer(services.read_memory, request.content_length);
  for (uint64_t sent = 0; !progress.may_be_complete;) {
    const std::span<std::byte> room = buffer.bytes();
    const size_t bytes = co_await exchange.read(room);
    sent += bytes;
    progress.may_be_complete = request.chunked ? bytes == 0 : sent == request.content_length;
    services.counters.forwarded_in.Increment(static_cast<double>(bytes));
    const std::string opening = request.chunked ? fmt::format("{:x}\r\n", bytes) : "";
    co_await gateway.send(platform::bytes_of(opening));
    co_await gateway.send(room.first(bytes));
    if (request.chunked) co_await gateway.send(platform::bytes_of("\r\n"));
  }
}

// It runs beside the wait for the reply, which may come at any point.
Task<> relay_request_body(Services& services, http::Exchange& exchange, GatewayExchange& gateway,
                          BodyProgress& progress) {
  try {
    co_await send_body(services, exchange, gateway, progress);
    gateway.end_request();
  } catch (const client::HttpFailure& failure) {
    progress.gateway_fault = failure.what();
    // A gateway that closed the connection may have said why.
    gateway.has_timed_out() ? gateway.cut() : gateway.stop_sending();
  } catch (...) {
    if (!progress.is_unwanted) {
      progress.client_fault = std::current_exception();
      gateway.cut();
    }
  }
  progress.has_ended = true;
}

Task<> send_body_and_read_head(Services& services, http::Exchange& exchange, GatewayExchange& gateway,
                               const Outgoing& outgoing) {
  BodyProgress progress;
  Future<> sent = start(relay_request_body(services, exchange, gateway, progress));
  std::exception_ptr no_reply;
  try {
    co_await services.gateways.read_head(gateway, outgoing);
  } catch (...) {
    no_reply = std::current_exception();
  }
  if (!progress.has_ended) {
    progress.is_unwanted = true;
    exchange.stop_reading();
    gateway.stop_sending();
  }
  const std::string send_fault = progress.gateway_fault;
  co_await sent;
  if (progress.client_fault) std::rethrow_exception(progress.client_fault);
  try {
    if (no_reply) std::rethrow_exception(no_reply);
  } catch (const client::HttpFailure& failure) {
    throw gateway_failure(send_fault.empty() ? failure.what() : send_fault,
                          progress.may_be_complete && !outgoing.only_reads);
  }
}

}  // namespace

Outgoing unchanged(const Services& services, http::Exchange& exchange, http::Fields more) {
  const http::Request& request = exchange.request();
  // For the URL in a reply's Location.
  if (request.method == "POST" && request.over_tls != services.gateways.use_tls() &&
      !http::find(request.headers, "x-forwarded-proto")) {
    more.emplace_back("x-forwarded-proto", request.over_tls ? "https" : "http");
  }
  Outgoing outgoing{.is_head = request.method == "HEAD", .stop = exchange.stop_token()};
  outgoing.render = [&request, more = std::move(more)](const client::Endpoint&) {
    if (more.empty()) return render_head(request.method, request.target, request.headers);
    http::Fields headers = request.headers;
    headers.insert(headers.end(), more.begin(), more.end());
    return render_head(request.method, request.target, headers);
  };
  if (request.chunked || request.content_length > 0U) {
    outgoing.rest = request.expects_continue ? Outgoing::Rest::body_after_continue : Outgoing::Rest::body;
  }
  // STS takes GETs too, but a key that nobody received changes nothing.
  outgoing.only_reads = request.method == "GET" || request.method == "HEAD" || request.method == "OPTIONS";
  outgoing.may_be_slow = !outgoing.only_reads || request.target.starts_with("/_crowfly/v1/");
  return outgoing;
}

Task<> relay_body(Services& services, GatewayExchange& gateway, http::Exchange& exchange) {
  RelayBuffer buffer(services.read_memory, gateway.head.length);
  for (;;) {
    const std::span<std::byte> room = buffer.bytes();
    const size_t bytes = co_await gateway.read(room);
    if (bytes == 0) break;
    services.counters.forwarded_out.Increment(static_cast<double>(bytes));
    co_await exchange.write(room.first(bytes));
  }
}

Task<> relay_reply(Services& services, GatewayExchange& gateway, http::Exchange& exchange, bool leaves_doubt) try {
  ReplyHead& head = gateway.head;
  exchange.respond({head.status, std::move(head.headers)}, head.length.value_or(http::Exchange::kUnknownLength));
  co_await relay_body(services, gateway, exchange);
  const std::span<const std::byte> end;
  co_await exchange.write(end);
} catch (const client::HttpFailure& failure) {
  throw gateway_failure(failure.what(), leaves_doubt);
}

Task<> forward(Services& services, http::Exchange& exchange) {
  const Outgoing outgoing = unchanged(services, exchange);
  const std::unique_ptr<GatewayExchange> gateway = co_await services.gateways.start(outgoing);
  if (gateway->head.status < 200) co_await send_body_and_read_head(services, exchange, *gateway, outgoing);
  try {
    if (gateway->head.status < 400) exchange.claim_slot(0);
  } catch (const http::Error&) {  // NOLINT(bugprone-empty-catch): it is too late to refuse. The connection will close.
  }
  co_await relay_reply(services, *gateway, exchange, !outgoing.only_reads);
  services.counters.forwarded.Increment();
}

}  // namespace crowfly::sidecar::s3
