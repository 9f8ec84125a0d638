#include "gateway/admin/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <mutex>

namespace crowfly::gateway {

struct Metrics::Counters {
  using Family = prometheus::Family<prometheus::Counter>;

  prometheus::Registry registry;
  Family& requests = prometheus::BuildCounter()
                         .Name("crowfly_gateway_requests_total")
                         .Help("Requests answered, by operation and HTTP status.")
                         .Register(registry);
  Family& payload = prometheus::BuildCounter()
                        .Name("crowfly_gateway_payload_bytes_total")
                        .Help("Object bytes that crossed the gateway.")
                        .Register(registry);
  prometheus::Counter& payload_in = payload.Add({{"direction", "in"}});
  prometheus::Counter& payload_out = payload.Add({{"direction", "out"}});
  Family& released = prometheus::BuildCounter()
                         .Name("crowfly_gateway_quarantine_released_bytes_total")
                         .Help("Bytes that left quarantine, by the fence or by hand.")
                         .Register(registry);
  prometheus::Counter& released_by_fence = released.Add({{"by", "fence"}});
  prometheus::Counter& released_by_hand = released.Add({{"by", "hand"}});
  prometheus::Gauge& quarantined = prometheus::BuildGauge()
                                       .Name("crowfly_gateway_quarantined_bytes")
                                       .Help("Bytes that a writer which is not known to be gone could still reach.")
                                       .Register(registry)
                                       .Add({});

  // Finding a counter by its labels costs more than a small request should.
  std::mutex mutex;
  std::map<std::pair<std::string_view, int>, prometheus::Counter*> by_outcome;

  prometheus::Counter& of_outcome(std::string_view operation, int status) {
    const std::lock_guard lock(mutex);
    auto& counter = by_outcome[{operation, status}];
    if (counter == nullptr) {
      counter = &requests.Add({{"operation", std::string(operation)}, {"status", std::to_string(status)}});
    }
    return *counter;
  }
};

Metrics::Metrics() : counters_(std::make_unique<Counters>()) {
  counters_->of_outcome("GetObject", 200);  // So that the family is there from the first scrape.
}

Metrics::~Metrics() = default;

void Metrics::count_request(std::string_view operation, int status) {
  counters_->of_outcome(operation, status).Increment();
}

void Metrics::count_payload_in(uint64_t bytes) { counters_->payload_in.Increment(static_cast<double>(bytes)); }
void Metrics::count_payload_out(uint64_t bytes) { counters_->payload_out.Increment(static_cast<double>(bytes)); }

void Metrics::count_released(uint64_t bytes, bool by_hand) {
  (by_hand ? counters_->released_by_hand : counters_->released_by_fence).Increment(static_cast<double>(bytes));
}

void Metrics::set_quarantined(uint64_t bytes) { counters_->quarantined.Set(static_cast<double>(bytes)); }

uint64_t Metrics::requests() const {
  const std::lock_guard lock(counters_->mutex);
  double total = 0;
  for (const auto& [outcome, counter] : counters_->by_outcome) total += counter->Value();
  return static_cast<uint64_t>(total);
}

uint64_t Metrics::payload_bytes() const {
  return static_cast<uint64_t>(counters_->payload_in.Value() + counters_->payload_out.Value());
}

Task<> Metrics::serve(http::Exchange& exchange) {
  const std::string& target = exchange.request().target;
  if (target.substr(0, target.find('?')) == "/metrics") {
    exchange.respond({200,
                      {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
                      prometheus::TextSerializer().Serialize(counters_->registry.Collect())});
  } else {
    exchange.respond({404, {{"Content-Type", "text/plain"}}, "This port serves /metrics alone.\n"});
  }
  co_return;
}

http::Response Metrics::refusal(const Error& error) {
  return {error.code() == Code::slow_down ? 503 : 400, {{"Content-Type", "text/plain"}}, error.what()};
}

}  // namespace crowfly::gateway
