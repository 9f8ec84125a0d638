#pragma once

#include <memory>
#include <span>

#include "gateway/catalog/db/statement.h"
#include "gateway/error.h"

namespace crowfly::gateway::sql {

// The rows of one run of a statement.
class Rows {
 public:
  struct Close {
    void operator()(Rows* rows) const { rows->close(); }
  };

  virtual ~Rows() = default;
  virtual bool next() = 0;
  virtual Value value(int column, Value::Kind kind) const = 0;  // Of that kind, or null. It lasts until the next row.
  virtual void close() noexcept = 0;

  OwnedValues values(const std::vector<Value::Kind>& kinds) const;
};
using Runs = std::span<const Values>;
using OpenRows = std::unique_ptr<Rows, Rows::Close>;

// The database cannot be asked for now, through no fault of any statement.
class Unavailable : public Error {
 public:
  explicit Unavailable(const std::string& message) : Error(Code::service_unavailable, message) {}
};

// SQLite or PostgreSQL, for one thread at a time. It keeps each statement prepared, so one cannot run inside itself.
// Values past a statement's parameters are ignored. Failures are thrown as Error.
class Connection {
 public:
  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  // It is PostgreSQL's: each wait is a round trip, and it has the tables of gateways.
  virtual bool is_shared() const { return false; }
  bool has_failed() const { return has_failed_; }  // A statement has, since the transaction began.

  virtual void run_script(const std::string& text) = 0;
  virtual OpenRows open(const Statement& statement, const Values& values) = 0;

  // These need not wait, so a failure may be thrown by a later call.
  virtual void send(const Statement& write, const Values& values) = 0;
  virtual void send_each(const Statement& write, Runs runs) {
    for (const Values& values : runs) send(write, values);
  }
  // Has the query go with the next round trip. Its answer is kept for open(), until one of its tables is written.
  // False if it has been asked already.
  virtual bool prefetch(const Statement& /*query*/, const Values& /*values*/) { return false; }
  // During long work in memory, so that the transaction is not taken for that of a gateway which has hung.
  virtual void keep_alive() {}

 protected:
  bool has_failed_ = false;
};

// The same for the same values, and the start of that of any longer list that begins with them.
std::string key_of(const Values& values, size_t count);

}  // namespace crowfly::gateway::sql
