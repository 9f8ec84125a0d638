#include "gateway/monitoring/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <mutex>

namespace crowfly::gateway {

struct Metrics::Counters {
  using Family = prometheus::Family<prometheus::Counter>;

  Family& counter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Family& requests = counter("crowfly_gateway_requests_total", "Requests answered, by operation and HTTP status.");
  Family& payload = counter("crowfly_gateway_payload_bytes_total", "Object bytes that crossed the gateway.");
  prometheus::Counter& payload_in = payload.Add({{"direction", "in"}});
  prometheus::Counter& payload_out = payload.Add({{"direction", "out"}});
  Family& direct = counter("crowfly_gateway_direct_bytes_total",
                           "Object bytes of the direct path: in, as committed; out, those given layouts.");
  prometheus::Counter& direct_in = direct.Add({{"direction", "in"}});
  prometheus::Counter& direct_out = direct.Add({{"direction", "out"}});
  prometheus::Family<prometheus::Histogram>& times =
      prometheus::BuildHistogram()
          .Name("crowfly_gateway_request_seconds")
          .Help("From a request's head to its reply, with any object bytes.")
          .Register(registry);
  Family& released = counter("crowfly_gateway_quarantine_released_bytes_total",
                             "Bytes that left quarantine, by the fence or by hand.");
  prometheus::Counter& released_by_fence = released.Add({{"by", "fence"}});
  prometheus::Counter& released_by_hand = released.Add({{"by", "hand"}});
  prometheus::Gauge& quarantined = prometheus::BuildGauge()
                                       .Name("crowfly_gateway_quarantined_bytes")
                                       .Help("Bytes that a writer which is not known to be gone could still reach.")
                                       .Register(registry)
                                       .Add({});

  // Finding a counter by its labels costs more than a small request should.
  std::mutex mutex;
  struct Outcome {
    prometheus::Counter* count = nullptr;
    prometheus::Histogram* times = nullptr;
  };
  std::map<std::pair<std::string_view, int>, Outcome> by_outcome;

  Outcome of_outcome(std::string_view operation, int status) {
    static const prometheus::Histogram::BucketBoundaries kSeconds{0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025,
                                                                  0.1,    0.25,    1,     2.5,    10,   60};
    const std::lock_guard lock(mutex);
    Outcome& outcome = by_outcome[{operation, status}];
    if (outcome.count == nullptr) {
      outcome.count = &requests.Add({{"operation", std::string(operation)}, {"status", std::to_string(status)}});
      outcome.times = &times.Add({{"operation", std::string(operation)}}, kSeconds);
    }
    return outcome;
  }
};

Metrics::Metrics() : counters_(std::make_unique<Counters>()) {
  counters_->of_outcome("GetObject", 200);  // So that the family is there from the first scrape.
}

Metrics::~Metrics() = default;

void Metrics::count_request(std::string_view operation, int status, std::chrono::steady_clock::duration time) {
  const Counters::Outcome outcome = counters_->of_outcome(operation, status);
  outcome.times->Observe(std::chrono::duration<double>(time).count());
  outcome.count->Increment();
}

void Metrics::count_direct_write(uint64_t bytes) { counters_->direct_in.Increment(static_cast<double>(bytes)); }
void Metrics::count_layout(uint64_t bytes) { counters_->direct_out.Increment(static_cast<double>(bytes)); }

void Metrics::count_payload_in(uint64_t bytes) { counters_->payload_in.Increment(static_cast<double>(bytes)); }
void Metrics::count_payload_out(uint64_t bytes) { counters_->payload_out.Increment(static_cast<double>(bytes)); }

void Metrics::count_released(uint64_t bytes, bool by_hand) {
  (by_hand ? counters_->released_by_hand : counters_->released_by_fence).Increment(static_cast<double>(bytes));
}

void Metrics::set_quarantined(uint64_t bytes) { counters_->quarantined.Set(static_cast<double>(bytes)); }

uint64_t Metrics::requests() const {
  const std::lock_guard lock(counters_->mutex);
  double total = 0;
  for (const auto& [labels, outcome] : counters_->by_outcome) total += outcome.count->Value();
  return static_cast<uint64_t>(total);
}

uint64_t Metrics::payload_bytes() const {
  return static_cast<uint64_t>(counters_->payload_in.Value() + counters_->payload_out.Value());
}

std::string Metrics::text() const { return prometheus::TextSerializer().Serialize(counters_->registry.Collect()); }

}  // namespace crowfly::gateway
