#include "gateway/catalog/db/postgres/verify_tables.h"

#include <fmt/core.h>

#include <optional>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/transaction.h"

namespace crowfly::gateway {
namespace {

struct DigestedTable {
  std::string name;
  std::string quoted_name;
  bool holds_rights = false;
  bool has_digest = false;
  std::optional<uint64_t> digest;
  std::string index_check;
};

// With, for each unique index, whether looking up a row's key there finds that row. Those that say who may do what
// come first, since the first damage ends the check.
const sql::Select<DigestedTable()> kDigestedTables{{}, R"sql(SELECT relname::text, quote_ident(relname),
  relname IN ('access_keys', 'bucket_settings', 'buckets', 'tenants') AS holds_rights,
  EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'digest_insert'),
  (SELECT digest FROM digests WHERE name = relname),
  (SELECT coalesce(string_agg(format('r.ctid = (SELECT ctid FROM %I WHERE %s LIMIT 1)', relname,
     (SELECT string_agg(format('%1$I = r.%1$I', attname), ' AND ') FROM pg_attribute
      WHERE attrelid = c.oid AND attnum = ANY (indkey))), ' AND '), 'true')
   FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL)
FROM pg_class c WHERE relnamespace = 'crowfly'::regnamespace AND relkind = 'r' ORDER BY holds_rights DESC)sql"};

void verify(sql::Transaction& db, const DigestedTable& table, const std::stop_token& stop) {
  const auto damage = [&table](const std::string& cause) {
    CatalogDamaged found(CatalogDamaged::Place::postgres, cause);
    found.alters_rights = table.holds_rights;
    return found;
  };
  uint64_t digest = 0;
  bool is_indexed = true;
  const sql::Scan<std::pair<uint64_t, bool>()> scan{
      {}, fmt::format("SELECT hash_record_extended(r, 0), {} FROM {} r", table.index_check, table.quoted_name)};
  for (const auto& [hash, is_found] : db.rows(scan)) {
    if (stop.stop_requested()) throw Error(Code::service_unavailable, "The check of the catalog was cut short.");
    digest ^= hash;
    is_indexed &= is_found;
  }
  if (table.has_digest && table.digest != digest)
    throw damage("the table " + table.name + " does not hold what was written");
  if (!is_indexed) throw damage("an index of the table " + table.name + " does not find one of its rows");
}

}  // namespace

// Tables without a digest are read too, since the server finds a garbled page only when it reads it.
void verify_tables(sql::Postgres& connection, const std::stop_token& stop) {
  sql::Transaction db(connection);
  for (const DigestedTable& table : db.all(kDigestedTables)) verify(db, table, stop);
}

}  // namespace crowfly::gateway
