#include "gateway/catalog/db/table.h"

#include <fmt/format.h>

#include <cassert>

#include "platform/text.h"

namespace crowfly::gateway::sql {
namespace {

std::string numbered(std::string_view parameter, size_t count) {
  std::string list;
  for (size_t i = 1; i <= count; ++i) list += fmt::format("{}{}{}", i > 1 ? ", " : "", parameter, i);
  return list;
}

}  // namespace

AnyTable::AnyTable(std::string its_name, Size its_size, std::string_view its_columns,
                   std::vector<Value::Kind> its_kinds, size_t its_key_size)
    : TableName{std::move(its_name)},
      size(its_size),
      columns(platform::split_list(its_columns, ' ')),
      kinds(std::move(its_kinds)),
      key_size(its_key_size),
      insert(Statement::Use::write, {*this}, insert_sql(), kinds),
      erase(Statement::Use::write, {*this}, erase_sql(), first_kinds(key_size)) {
  assert(columns.size() == kinds.size() && columns.size() < 64);
  for (size_t given = 0; given <= key_size; ++given) {
    const std::string order =
        given == key_size ? ""
                          : fmt::format(" ORDER BY {}", fmt::join(&columns[given], columns.data() + key_size, ", "));
    const std::string single = select() + where(given, "$") + order;
    lookups_.emplace_back(Statement::Use::lookup, Tables{*this},
                          Sql(single, single, select() + where(given, "given.v") + order), first_kinds(given));
  }
}

std::string AnyTable::select(std::string_view alias) const {
  const std::string prefix = alias.empty() ? "" : fmt::format("{}.", alias);
  const std::string separator = ", " + prefix;
  return fmt::format("SELECT {}{} FROM {} {}", prefix, fmt::join(columns, separator), name, alias);
}

std::string AnyTable::where(size_t key_columns, std::string_view parameter) const {
  std::string clause;
  for (size_t i = 0; i < key_columns; ++i) {
    clause += fmt::format(" {} {} = {}{}", i == 0 ? "WHERE" : "AND", columns[i], parameter, i + 1);
  }
  return clause;
}

Sql AnyTable::insert_sql() const {
  const std::string into = fmt::format("INSERT INTO {} ({})", name, fmt::join(columns, ", "));
  const std::string single = fmt::format("{} VALUES ({})", into, numbered("$", columns.size()));
  return {single, single, fmt::format("{} SELECT {} FROM {}", into, numbered("v", columns.size()), given_rows(kinds))};
}

// The lateral subquery, which OFFSET keeps whole, leaves the planner no choice but to look each key up.
Sql AnyTable::erase_sql() const {
  const std::string single = "DELETE FROM " + name + where(key_size, "$");
  return {single, single,
          fmt::format("DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {1}, "
                      "LATERAL (SELECT ctid FROM {0}{2} OFFSET 0) AS found))",
                      name, given_rows(first_kinds(key_size)), where(key_size, "given.v"))};
}

const Statement& AnyTable::update(uint64_t changed) const {
  const std::lock_guard lock(mutex_);
  if (const auto made = updates_.find(changed); made != updates_.end()) return made->second;
  std::vector<Value::Kind> parameters = first_kinds(key_size);
  std::vector<std::string> settings;
  for (size_t column = key_size; column < columns.size(); ++column) {
    if ((changed >> column & 1) == 0) continue;
    parameters.push_back(kinds[column]);
    settings.push_back(fmt::format("{} = ${}", columns[column], parameters.size()));
  }
  const Sql text = fmt::format("UPDATE {} SET {}{}", name, fmt::join(settings, ", "), where(key_size, "$"));
  return updates_.try_emplace(changed, Statement::Use::write, Tables{*this}, text, parameters).first->second;
}

}  // namespace crowfly::gateway::sql
