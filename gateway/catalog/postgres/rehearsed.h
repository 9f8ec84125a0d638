#pragma once

#include <map>
#include <unordered_map>

#include "gateway/catalog/postgres/statement.h"

namespace crowfly::gateway::sql {

// The answers to rehearsed queries, for as long as Connection::rehearse() says.
class Rehearsed {
 public:
  std::shared_ptr<Answer> add(const Statement& query, Values values);  // Null if it has been asked already.
  std::shared_ptr<const Answer> find(const Statement& query, Values values) const;
  void note_write(const std::string& table, Values values);
  void clear() { by_last_value_.clear(); }

 private:
  // By the query, and its other values.
  using Answers = std::map<std::pair<const Statement*, std::string>, std::shared_ptr<Answer>>;

  std::unordered_map<std::string, Answers> by_last_value_;
};

}  // namespace crowfly::gateway::sql
