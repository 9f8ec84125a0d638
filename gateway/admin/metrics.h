#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "gateway/http/exchange.h"

namespace crowfly::gateway {

// Counts what the gateway does, and serves that at /metrics. Any thread may call it.
class Metrics : public http::Handler {
 public:
  Metrics();
  ~Metrics() override;

  void count_request(std::string_view operation, int status);  // `operation` is a literal.
  void count_payload_in(uint64_t bytes);
  void count_payload_out(uint64_t bytes);
  void count_released(uint64_t bytes, bool by_hand);  // From quarantine.
  void set_quarantined(uint64_t bytes);

  uint64_t requests() const;
  uint64_t payload_bytes() const;

  Task<> serve(http::Exchange& exchange) override;
  http::Response refusal(const Error& error) override;

 private:
  struct Counters;
  std::unique_ptr<Counters> counters_;
};

}  // namespace crowfly::gateway
