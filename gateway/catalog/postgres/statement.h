#pragma once

#include <deque>
#include <set>

#include "gateway/catalog/postgres/link.h"

namespace crowfly::gateway::sql {

// Some rows of a result.
struct Answer {
  Link::Result result;  // Null until it has come.
  int first_row = 0;
  int rows = 0;
};

// One of the catalog's statements on one link, and the rows of its latest run.
class Statement final : public Rows {
 public:
  using Reader = std::function<void(Answer)>;  // Is not called if the statement fails.

  // `wait` makes the link's round trip.
  Statement(Link& link, std::function<void()> wait, std::string name, std::string_view text, Connection::Fetch fetch);

  const std::string& table_written() const { return table_written_; }
  bool only_reads() const { return only_reads_; }
  bool names(const std::string& table) const { return words_.contains(table); }

  void send(Values values, Reader reader = {});
  // Keeps a run back, so that many can go as one statement.
  void gather(Values values, Reader reader = {});
  size_t gathered() const { return runs_.size(); }
  void send_gathered();
  void drop_gathered();

  void show(Answer answer);
  void open_cursor();

  bool next() override;
  bool is_null(int column) const override;
  int64_t integer(int column) const override;
  std::string_view view(int column) const override;
  void close() noexcept override;

 private:
  struct Run {
    std::vector<Value> values;
    Reader reader;
  };

  void send_as_arrays();
  void fetch();

  Link& link_;
  const std::function<void()> wait_;
  const std::string name_;
  const std::string translated_;
  const std::string table_written_;
  const std::set<std::string> words_;
  const bool only_reads_;
  bool is_prepared_ = false;
  bool is_prepared_for_many_ = false;

  std::vector<Run> runs_;
  std::deque<std::string> strings_of_runs_;

  Answer shown_;
  int row_ = -1;
  int fetched_ = 0;
  bool has_cursor_ = false;
};

}  // namespace crowfly::gateway::sql
