#pragma once

// Statements are named values, which say what they take, what they give, and which tables they use. In their SQL the
// parameters are $1, $2 and so on. Nothing looks inside it.

#include <fmt/core.h>

#include <functional>

#include "gateway/catalog/db/codec.h"

namespace crowfly::gateway::sql {

// Known by its address. Only those that are a Table can be changed row by row.
struct TableName {
  std::string name;
};
using Tables = std::vector<std::reference_wrapper<const TableName>>;

struct Sql {
  Sql(const char* both) : Sql(std::string(both)) {}               // NOLINT(google-explicit-constructor)
  Sql(const std::string& both) : sqlite(both), postgres(both) {}  // NOLINT(google-explicit-constructor)
  Sql(std::string for_sqlite, std::string for_postgres, std::string for_batch = {})
      : sqlite(std::move(for_sqlite)), postgres(std::move(for_postgres)), batch(std::move(for_batch)) {}

  std::string sqlite;
  std::string postgres;
  // If there is one, PostgreSQL can do many runs as one statement, in which the nth parameter is given.vN. For a
  // query it is the subquery for one row of `given`. For a write it is the whole statement.
  std::string batch;
};

// `text` has {} for each hint to SQLite's planner, which PostgreSQL would refuse.
template <class... Hints>
Sql with_hints(std::string_view text, const Hints&... hints) {
  return {fmt::format(fmt::runtime(text), hints...), fmt::format(fmt::runtime(text), ((void)hints, "")...)};
}

// A query with a batch form. `text` has {0}, {1} and so on for its parameters.
Sql with_batch_form(std::string_view text);

// Names the parameters of a batch form, for its FROM clause. It has a last column, `place`, from 1.
std::string given_rows(const std::vector<Value::Kind>& parameters);

class Statement {
 public:
  enum class Use {
    select,  // Of rows that are few, or that will all be read.
    scan,    // Of rows without a bound, of which only the first may be wanted.
    lookup,  // Of a Table's whole rows, over which a transaction lays its own changes. So none need be sent first.
    write,   // To the first of its tables.
  };

  Statement(Use its_use, Tables its_tables, Sql its_sql, std::vector<Value::Kind> its_parameters);

  bool names(const TableName& table) const;

  const uint64_t id;  // Never used again.
  const Use use;
  const Tables tables;
  const Sql sql;
  const std::vector<Value::Kind> parameters;
};

template <Statement::Use kUse, class Signature>
struct Typed;

template <Statement::Use kUse, class Result, class... Parameters>
struct Typed<kUse, Result(Parameters...)> : Statement {
  Typed(Tables its_tables, Sql its_sql)
      : Statement(kUse, std::move(its_tables), std::move(its_sql), kinds_of<Parameters...>()) {}
};

// As in Select<uint64_t(BucketId, Bytes)>.
template <class Signature>
using Select = Typed<Statement::Use::select, Signature>;
template <class Signature>
using Scan = Typed<Statement::Use::scan, Signature>;
template <class Signature>
using Lookup = Typed<Statement::Use::lookup, Signature>;
// For what the change record leaves out. It cannot be undone, except with its whole transaction.
template <class Signature>
using Command = Typed<Statement::Use::write, Signature>;

}  // namespace crowfly::gateway::sql
