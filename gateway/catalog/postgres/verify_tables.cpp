#include "gateway/catalog/postgres/verify_tables.h"

#include <fmt/core.h>

#include <optional>

#include "gateway/catalog/damage.h"

namespace crowfly::gateway {
namespace {

// With, for each unique index, whether looking up a row's key there finds that row. Those that say who may do what
// come first, since the first damage ends the check.
constexpr const char* kTables = R"sql(SELECT relname::text, quote_ident(relname),
  relname IN ('access_keys', 'bucket_settings', 'buckets', 'tenants') AS holds_rights,
  EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'digest_insert'),
  (SELECT digest FROM digests WHERE name = relname),
  (SELECT coalesce(string_agg(format('r.ctid = (SELECT ctid FROM %I WHERE %s LIMIT 1)', relname,
     (SELECT string_agg(format('%1$I = r.%1$I', attname), ' AND ') FROM pg_attribute
      WHERE attrelid = c.oid AND attnum = ANY (indkey))), ' AND '), 'true')
   FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL)
FROM pg_class c WHERE relnamespace = 'crowfly'::regnamespace AND relkind = 'r' ORDER BY holds_rights DESC)sql";

struct DigestedTable {
  std::string name;
  bool holds_rights = false;
  bool has_digest = false;
  std::optional<uint64_t> digest;
  const char* scan = nullptr;
};

void verify(sql::Postgres& db, const DigestedTable& table, const std::stop_token& stop) {
  const auto damage = [&table](const std::string& cause) {
    CatalogDamaged found(CatalogDamaged::Place::postgres, cause);
    found.alters_rights = table.holds_rights;
    return found;
  };
  uint64_t digest = 0;
  bool is_indexed = true;
  for (auto row = db.scan(table.scan); row.next();) {
    if (stop.stop_requested()) throw Error(Code::service_unavailable, "The check of the catalog was cut short.");
    digest ^= row.number(0);
    is_indexed &= row.number<bool>(1);
  }
  if (table.has_digest && table.digest != digest)
    throw damage("the table " + table.name + " does not hold what was written");
  if (!is_indexed) throw damage("an index of the table " + table.name + " does not find one of its rows");
}

}  // namespace

// Tables without a digest are read too, since the server finds a garbled page only when it reads it.
void verify_tables(sql::Postgres& db, const std::stop_token& stop) {
  std::vector<DigestedTable> tables;
  for (auto row = db.query(kTables); row.next();) {
    tables.push_back(
        {row.string(0), row.number<bool>(2), row.number<bool>(3),
         row.is_null(4) ? std::nullopt : std::optional(row.number(4)),
         db.keep(fmt::format("SELECT hash_record_extended(r, 0), {} FROM {} r", row.view(5), row.view(1)))});
  }
  for (const DigestedTable& table : tables) verify(db, table, stop);
}

}  // namespace crowfly::gateway
