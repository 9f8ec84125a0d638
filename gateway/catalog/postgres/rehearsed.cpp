#include "gateway/catalog/postgres/rehearsed.h"

#include <fmt/core.h>

namespace crowfly::gateway::sql {
namespace {

std::string key_of(Values values) {
  std::string key;
  for (const Value& value : values) {
    key += value.kind == Value::Kind::integer ? fmt::format("{};", value.integer)
                                              : fmt::format("{}:{}", value.string.size(), value.string);
  }
  return key;
}

std::string key_of_last(Values values) { return values.empty() ? "" : key_of(values.last(1)); }
std::string key_of_others(Values values) { return values.empty() ? "" : key_of(values.first(values.size() - 1)); }

}  // namespace

std::shared_ptr<Answer> Rehearsed::add(const Statement& query, Values values) {
  std::shared_ptr<Answer>& answer = by_last_value_[key_of_last(values)][{&query, key_of_others(values)}];
  if (answer) return nullptr;
  answer = std::make_shared<Answer>();
  return answer;
}

std::shared_ptr<const Answer> Rehearsed::find(const Statement& query, Values values) const {
  if (by_last_value_.empty()) return nullptr;
  const auto answers = by_last_value_.find(key_of_last(values));
  if (answers == by_last_value_.end()) return nullptr;
  const auto answer = answers->second.find({&query, key_of_others(values)});
  return answer == answers->second.end() ? nullptr : answer->second;
}

void Rehearsed::note_write(const std::string& table, Values values) {
  if (by_last_value_.empty()) return;
  const auto drop = [&](const std::string& last_value) {
    const auto answers = by_last_value_.find(last_value);
    if (answers == by_last_value_.end()) return;
    std::erase_if(answers->second, [&](const auto& answer) { return answer.first.first->names(table); });
  };
  drop("");
  for (const Value& value : values) drop(key_of({&value, 1}));
}

}  // namespace crowfly::gateway::sql
