#pragma once

#include <map>

#include "gateway/catalog/db/postgres/link.h"

namespace crowfly::gateway::sql {

// Some rows of a result.
struct Answer {
  Link::Result result;  // Null until it has come.
  int first_row = 0;
  int rows = 0;
};

// One statement on one link: its prefetched answers, and the rows of its latest run.
class Prepared final : public Rows {
 public:
  using Reader = std::function<void(Answer)>;  // Is not called if the statement fails.

  // `wait` makes the link's round trip.
  Prepared(Link& link, std::function<void()> wait, const Statement& statement);

  const Statement& statement() const { return statement_; }

  void send(const Values& values, Reader reader = {});
  void send_each(Runs runs, std::vector<Reader> readers = {});  // In its batch form, if it has one.

  bool prefetch(const Values& values);  // False if it has been already.
  bool has_prefetched() const { return !answers_.empty(); }
  void send_prefetches();
  std::shared_ptr<const Answer> prefetched(const Values& values) const;  // Null if it was not.
  void forget_prefetched();

  void show(Answer answer);
  void open_cursor();

  bool next() override;
  Value value(int column, Value::Kind kind) const override;
  void close() noexcept override;

 private:
  void prepare_once(const std::string& name, const std::string& text, const std::vector<Value::Kind>& parameters,
                    bool& is_prepared);
  void fetch();

  Link& link_;
  const std::function<void()> wait_;
  const Statement statement_;
  const std::string name_;
  bool is_prepared_ = false;
  bool is_batch_prepared_ = false;

  std::map<std::string, std::shared_ptr<Answer>> answers_;  // By the key of their values.
  std::vector<OwnedValues> unsent_;
  std::vector<Reader> readers_of_unsent_;

  Answer shown_;
  int row_ = -1;
  int fetched_ = 0;
  bool has_cursor_ = false;
};

}  // namespace crowfly::gateway::sql
