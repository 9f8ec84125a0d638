#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace crowfly::cli {

// A histogram of durations from a microsecond to an hour, each kept to within 1%.
class Latencies {
 public:
  void add(std::chrono::nanoseconds duration) {
    const double milliseconds = std::chrono::duration<double, std::milli>(duration).count();
    const double step = std::ceil(std::log(std::max(milliseconds, kLeastMilliseconds) / kLeastMilliseconds) / kLogStep);
    ++counts_.at(std::min(static_cast<size_t>(step), counts_.size() - 1));
    ++total_;
    longest_ = std::max(longest_, milliseconds);
  }

  void add(const Latencies& other) {
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
    total_ += other.total_;
    longest_ = std::max(longest_, other.longest_);
  }

  uint64_t count() const { return total_; }

  // What so many percent took no longer than.
  double milliseconds(unsigned percent) const {
    uint64_t seen = 0;
    for (size_t step = 0; step < counts_.size(); ++step) {
      seen += counts_[step];
      if (seen * 100 >= total_ * percent) {
        return std::min(longest_, kLeastMilliseconds * std::exp(static_cast<double>(step) * kLogStep));
      }
    }
    return longest_;
  }

 private:
  static constexpr double kLeastMilliseconds = 0.001;
  static constexpr double kLogStep = 0.00995;

  std::array<uint64_t, 2220> counts_{};
  uint64_t total_ = 0;
  double longest_ = 0;
};

}  // namespace crowfly::cli
