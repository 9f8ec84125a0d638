#include "gateway/catalog/db/statement.h"

#include <algorithm>
#include <atomic>

namespace crowfly::gateway::sql {
namespace {

constinit std::atomic<uint64_t> last_statement_id = 0;

}  // namespace

Sql with_batch_form(std::string_view text) {
  const std::string single = fmt::format(fmt::runtime(text), "$1", "$2", "$3", "$4", "$5");
  return {single, single, fmt::format(fmt::runtime(text), "given.v1", "given.v2", "given.v3", "given.v4", "given.v5")};
}

std::string given_rows(const std::vector<Value::Kind>& parameters) {
  std::string arrays;
  std::string names;
  for (size_t i = 1; i <= parameters.size(); ++i) {
    const char* type = parameters[i - 1] == Value::Kind::integer ? "bigint" : "bytea";
    arrays += fmt::format("{}${}::{}[]", i > 1 ? ", " : "", i, type);
    names += fmt::format("v{}, ", i);
  }
  return fmt::format("unnest({}) WITH ORDINALITY AS given ({}place)", arrays, names);
}

Statement::Statement(Use its_use, Tables its_tables, Sql its_sql, std::vector<Value::Kind> its_parameters)
    : id(++last_statement_id),
      use(its_use),
      tables(std::move(its_tables)),
      sql(std::move(its_sql)),
      parameters(std::move(its_parameters)) {}

bool Statement::names(const TableName& table) const {
  return std::ranges::any_of(tables, [&](const TableName& one) { return &one == &table; });
}

}  // namespace crowfly::gateway::sql
