#include "gateway/catalog/postgres/digests.h"

#include <fmt/core.h>

#include <optional>

#include "gateway/catalog/damage.h"

namespace crowfly::gateway {

void verify_digests(sql::Postgres& db, const std::stop_token& stop) {
  struct Table {
    std::string name;
    bool has_digest = false;
    std::optional<uint64_t> digest;
    const char* scan = nullptr;
  };
  std::vector<Table> tables;
  // Those without a digest are read too, since the server finds a garbled page only when it reads it.
  for (auto row = db.query("SELECT relname::text, EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = "
                           "'digest_insert'), (SELECT digest FROM digests WHERE name = relname), quote_ident(relname) "
                           "FROM pg_class c WHERE relnamespace = 'crowfly'::regnamespace AND relkind = 'r'");
       row.next();) {
    tables.push_back({row.string(0), row.number<bool>(1), row.is_null(2) ? std::nullopt : std::optional(row.number(2)),
                      db.keep(fmt::format("SELECT hash_record_extended(r, 0) FROM {} r", row.view(3)))});
  }
  for (const Table& table : tables) {
    uint64_t digest = 0;
    for (auto row = db.scan(table.scan); row.next();) {
      if (stop.stop_requested()) throw Error(Code::service_unavailable, "The check of the catalog was cut short.");
      digest ^= row.number(0);
    }
    if (!table.has_digest || table.digest == digest) continue;
    throw CatalogDamaged(CatalogDamaged::Place::postgres,
                         "the table " + table.name + " does not hold what was written");
  }
}

}  // namespace crowfly::gateway
