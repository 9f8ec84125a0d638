#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gateway/catalog/db/connection.h"
#include "gateway/catalog/db/damage.h"
#include "gateway/error.h"

struct pg_conn;
struct pg_result;

namespace crowfly::gateway::sql {

// The connection is of no further use. Clients are not shown the cause, which names the database's host.
class Away : public Unavailable {
 public:
  explicit Away(std::string why) : Unavailable("The catalog's database is away; try again."), cause(std::move(why)) {}

  std::string cause;
};

// Another connection held a lock for longer than this one waits.
class Busy : public Unavailable {
 public:
  Busy() : Unavailable("The catalog's database is not taking writes; try again.") {}
};

// One column of the rows, as a parameter of the type bigint[] or bytea[].
std::string array_of(Runs rows, size_t column, Value::Kind kind);

// How long a server that lives may take over a few rows.
inline constexpr std::chrono::seconds kPromptAnswer{4};

// Counts the times that the server has fallen silent on any of a gateway's connections. The others then give up too:
// after a failover they would each wait out their own patience on a host that is gone.
using Silences = std::atomic<uint64_t>;

// One libpq connection. Statements queue up in a pipeline, and wait() makes the round trip. Values go both ways in
// binary. Calls block, and throw Away.
class Link {
 public:
  using Result = std::shared_ptr<pg_result>;
  using Reader = std::function<void(const Result&)>;  // Is given null if its statement failed, or was skipped.

  // `patience` is how long the server may be silent.
  Link(const std::string& url, std::chrono::milliseconds patience, Silences* silences);

  // Told of corruption that the server reports, before it is thrown: some callers drop failures, and try again.
  void on_damage(std::function<void(const CatalogDamaged&)> tell) { on_damage_ = std::move(tell); }
  void expect_prompt_answer() { is_prompt_ = true; }  // To the next wait().

  void prepare(const std::string& name, const std::string& text, const std::vector<Value::Kind>& parameters,
               Reader reader);
  void execute(const std::string& name, const Values& values, size_t count, Reader reader = {});  // The first so many.
  void send(const std::string& text, Reader reader = {});
  size_t queued() const { return readers_.size(); }

  // Throws the first failure as Error, once every reader has been called. Statements after that one are skipped.
  void wait();

  void run_script(const std::string& text);
  // `next` fills in a row, or returns false.
  void copy_in(const std::string& statement, const std::function<bool(OwnedValues&)>& next);

  bool is_suspect() const { return silences_ != nullptr && *silences_ != silences_before_; }
  bool in_transaction() const;
  bool take_warning() { return std::exchange(has_warned_, false); }

 private:
  void check(int succeeded) const;
  [[noreturn]] void fail_with(const std::exception_ptr& failure) const;
  void flush();
  void await_socket(short events);
  Result next_result();
  void finish_command();

  const std::chrono::milliseconds patience_;
  Silences* const silences_;  // May be null.
  const uint64_t silences_before_;
  bool is_prompt_ = false;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> handle_;
  std::vector<Reader> readers_;
  bool has_warned_ = false;
  std::function<void(const CatalogDamaged&)> on_damage_;
};

}  // namespace crowfly::gateway::sql
