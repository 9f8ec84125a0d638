#include "test/simulation/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <vector>

namespace crowfly::simulation {
namespace {

using Kind = Operation::Kind;

bool allows(Value current, const Operation& operation) {
  if (operation.kind == Kind::read) return current == operation.value;
  if (operation.kind == Kind::write) return true;
  return (current == kAbsent) == (operation.kind == Kind::create);
}

bool writes(const Operation& operation) { return operation.kind == Kind::write || operation.kind == Kind::create; }

// Wing and Gong's search, which visits no state twice. A loose write is tried only just before what needs it.
class Search {
 public:
  explicit Search(std::span<const Operation> history) {
    for (const Operation& operation : history) {
      if (operation.ended) sure_.push_back(operation);
      loose_.insert(loose_.end(), operation.loose_writes, operation);
    }
    std::ranges::stable_sort(sure_, {}, &Operation::ended);
    std::ranges::stable_sort(loose_, {}, &Operation::began);
    placed_.resize(sure_.size() + loose_.size());
  }

  std::optional<Operation> run() { return completes(kAbsent) ? std::nullopt : std::optional(sure_[furthest_]); }

 private:
  bool completes(Value current) {
    const size_t first = std::ranges::find(placed_, false) - placed_.begin();
    if (first >= sure_.size()) return true;
    if (!visited_.emplace(current, placed_).second) return false;
    furthest_ = std::max(furthest_, first);

    const auto horizon = *sure_[first].ended;
    std::vector<size_t> candidates;
    for (size_t index = first; index < sure_.size(); ++index) {
      if (placed_[index] || sure_[index].began > horizon) continue;
      // What only looks can lose nothing by going now.
      if (!writes(sure_[index]) && allows(current, sure_[index])) return completes_after(index, current);
      candidates.push_back(index);
    }
    return std::ranges::any_of(candidates, [&](size_t index) {
      return allows(current, sure_[index]) ? completes_after(index, current) : completes_with_help(index, horizon);
    });
  }

  bool completes_after(size_t index, Value current) {
    placed_[index] = true;
    const bool result = completes(writes(sure_[index]) ? sure_[index].value : current);
    placed_[index] = false;
    return result;
  }

  bool completes_with_help(size_t index, std::chrono::nanoseconds horizon) {
    std::set<Value> tried;
    for (size_t helper = 0; helper < loose_.size() && loose_[helper].began <= horizon; ++helper) {
      const Value value = loose_[helper].value;
      if (placed_[sure_.size() + helper] || !allows(value, sure_[index]) || !tried.insert(value).second) continue;
      placed_[sure_.size() + helper] = true;
      const bool result = completes_after(index, value);
      placed_[sure_.size() + helper] = false;
      if (result) return true;
    }
    return false;
  }

  std::vector<Operation> sure_;
  std::vector<Operation> loose_;
  std::vector<bool> placed_;  // Of the sure, and then of the loose.
  std::set<std::pair<Value, std::vector<bool>>> visited_;
  size_t furthest_ = 0;
};

}  // namespace

std::string Operation::text() const {
  constexpr const char* kNames[] = {"read", "write", "create", "refused create"};
  const auto seconds = [](std::chrono::duration<double> time) { return time.count(); };
  return fmt::format("{} of {} from {:.6f} to {}", kNames[static_cast<int>(kind)],
                     value == kAbsent ? "nothing" : fmt::format("value {}", value), seconds(began),
                     ended ? fmt::format("{:.6f}", seconds(*ended)) : "no end");
}

std::optional<Operation> find_anomaly(std::span<const Operation> history) { return Search(history).run(); }

}  // namespace crowfly::simulation
