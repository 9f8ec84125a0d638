#pragma once

#include <deque>
#include <unordered_map>

#include "gateway/catalog/postgres/rehearsed.h"

namespace crowfly::gateway::sql {

// A query was not rehearsed, and its snapshot is gone.
struct Unrehearsed {};

// A connection to a catalog in PostgreSQL. Statements are sent only when an answer is needed.
class Postgres final : public Connection {
 public:
  Postgres(const std::string& url, std::chrono::seconds patience, Silences* silences = nullptr);
  ~Postgres() override;

  bool is_postgres() const override { return true; }
  void run_script(const std::string& text) override { link_.run_script(text); }
  Rows& open(const char* text, Values values, Fetch fetch) override;
  void send(const char* text, Values values) override;
  void rehearse(const std::function<void()>& ask) override;
  void forget_rehearsed() override { rehearsed_.clear(); }
  bool is_rehearsing() const override { return is_rehearsing_; }

  // For a statement that is made at run time, whose text must last as long as the connection.
  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  void begin_reading();
  void end_reading();  // What was rehearsed can still be asked, and anything else throws Unrehearsed.
  // Takes the lock that all writers share, which is held until the commit can be seen. Throws Busy.
  void begin_writing(bool may_presume);
  void end_routine();  // Turns the memo off, and sends what was gathered.
  void wait();         // For all that was sent.
  void roll_back();
  void roll_back_to_savepoint();

  uint64_t writes() const { return writes_; }    // Statements so far that may have changed something.
  bool is_spoilt() const { return is_spoilt_; }  // A statement failed, or was wrongly presumed.
  Link& link() { return link_; }

 private:
  enum class Mode { reading, presuming, careful };

  bool is_in_haste() { return mode_ == Mode::presuming && memo().is_on(); }
  Statement& statement_for(const char* text, Fetch fetch = Fetch::at_once);
  void make_way_for(const Statement& statement, Values values);
  void keep_back(Statement& statement, Values values, Statement::Reader reader = {});
  void send_kept_back(const std::function<bool(const Statement&)>& is_due);
  void send_with_others(const char* text, Values values) override;
  int count_changes(const char* text, Values values) override;
  bool presume_true(const char* text, Values values) override;
  void begin(const char* text, Mode mode);
  void drop_failures();

  Link link_;
  std::deque<std::string> texts_;
  std::unordered_map<const char*, std::unique_ptr<Statement>> statements_;
  std::vector<Statement*> kept_back_;  // Those that have gathered runs. No two write one table.
  Rehearsed rehearsed_;
  bool is_rehearsing_ = false;
  bool has_ended_reading_ = false;
  Mode mode_ = Mode::careful;
  bool is_spoilt_ = false;
  uint64_t writes_ = 0;
};

}  // namespace crowfly::gateway::sql
