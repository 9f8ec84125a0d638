#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace crowfly::gateway {

// Counts what the gateway does. Any thread may call it.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // `operation` is a literal.
  void count_request(std::string_view operation, int status, std::chrono::steady_clock::duration time = {});
  void count_direct_write(uint64_t bytes);
  void count_layout(uint64_t bytes);  // Of the object, or range, that it was given for.
  void count_payload_in(uint64_t bytes);
  void count_payload_out(uint64_t bytes);
  void count_released(uint64_t bytes, bool by_hand);  // From quarantine.
  void set_quarantined(uint64_t bytes);

  uint64_t requests() const;
  uint64_t payload_bytes() const;
  std::string text() const;  // In Prometheus's format.

 private:
  struct Counters;
  std::unique_ptr<Counters> counters_;
};

}  // namespace crowfly::gateway
