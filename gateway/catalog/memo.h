#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace crowfly::gateway::sql {

class Connection;

// What a run of routine writes in one transaction keeps in memory: the settings that each would look up, and the counts
// that each would change. A routine write changes no setting, and reads a count only after settle(), or by adding
// unsettled() to it. While the memo is off, every call goes straight to the database.
class Memo {
 public:
  struct Tally {
    const char* text = nullptr;
    std::optional<uint64_t> id;
    int64_t first = 0;
    std::optional<int64_t> second;
  };
  using Counts = std::vector<Tally>;

  explicit Memo(Connection& db) : db_(db) {}

  bool is_on() const { return is_on_; }
  void turn(bool on);  // Turning it off settles every count.
  void discard();      // For a transaction that is undone.

  // To go back to, when the database does.
  const Counts& counts() const { return counts_; }
  void rewind(Counts counts) { counts_ = std::move(counts); }

  // Each use has a `load` of its own type, which tells it from the others.
  template <class Load>
  auto recall(const std::string& key, const Load& load) {
    if (!may_keep()) return load();
    static constexpr char kUse = 0;
    std::any& kept = settings_[{&kUse, key}];
    if (!kept.has_value()) kept = load();
    return std::any_cast<decltype(load())>(kept);
  }

  // `text` adds its first one or two values to the row that the last names, or without an id to the only row.
  void add(const char* text, std::optional<uint64_t> id, int64_t first, std::optional<int64_t> second = {});
  int64_t unsettled(const char* text, std::optional<uint64_t> id) const;  // Of the first value.
  void settle(const char* text);

 private:
  bool may_keep() const;
  void write(const Tally& tally);

  Connection& db_;
  bool is_on_ = false;
  Counts counts_;
  std::map<std::pair<const void*, std::string>, std::any> settings_;
};

}  // namespace crowfly::gateway::sql
