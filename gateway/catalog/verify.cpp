#include "gateway/catalog/verify.h"

#include <algorithm>
#include <set>

#include "gateway/catalog/columns.h"
#include "gateway/catalog/damage.h"
#include "gateway/catalog/steps.h"
#include "layout/error.h"

namespace crowfly::gateway {
namespace {

using layout::FormatError;

void require_not_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(Code::service_unavailable, "The check of the catalog was cut short.");
}

// SQLite keeps the end of a long row in a page of its own, and cannot tell if that was zeroed. Zeroes decode as empty
// names and unset flags, which are never stored.
void verify_metadata(const sql::Query& row, int first_column) {
  const Metadata metadata = metadata_at(row, first_column);
  const auto is_nameless = [](const auto& field) { return field.first.empty(); };
  if (std::ranges::any_of(metadata.attributes, is_nameless) || std::ranges::any_of(metadata.tags, is_nameless) ||
      metadata.lock.is_set() == row.view(first_column + 2).empty() ||
      metadata.encryption.is_on() == row.view(first_column + 3).empty()) {
    throw FormatError("an object's metadata has been zeroed");
  }
}

// The JSON parser stops at a NUL, so a client may have stored some after the end of a policy.
void verify_document(std::string_view text) {
  const size_t zeroes = text.find(std::string(64, '\0'));
  if (zeroes == std::string_view::npos) return;
  const std::string_view before = text.substr(0, text.find('\0'));
  if (before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with('}')) return;
  throw FormatError("a policy or a bucket's setting has been zeroed");
}

// Summed over objects and parts, and over their pieces, this comes to the same.
uint64_t weight_of(uint64_t row, uint64_t bytes) { return (2 * row + 1) * bytes; }

void verify_objects(sql::Connection& db, const std::stop_token& stop) {
  const auto for_each_row = [&](const char* query, const auto& visit) {
    for (auto row = db.scan(query); row.next(); require_not_stopped(stop)) visit(row);
  };
  std::set<uint64_t> buckets;
  for_each_row("SELECT id FROM buckets", [&](const sql::Query& row) { buckets.insert(row.number(0)); });
  uint64_t balance = 0;
  const auto visit_version = [&](const sql::Query& row) {
    balance += weight_of(row.number(0), row.number(1));
    if (!buckets.contains(row.number(2))) throw FormatError("an object's bucket is missing");
    if (row.view(3).find('\0') != std::string_view::npos) throw FormatError("an object's key has been zeroed");
    decode_checksum(row.view(4));
    verify_metadata(row, 5);
  };
  for_each_row("SELECT row, size, bucket, key, checksum, attributes, tags, lock, encryption FROM objects",
               visit_version);
  for_each_row("SELECT row, size, bucket, key, checksum, attributes, tags, lock, encryption FROM history",
               visit_version);
  for_each_row("SELECT row, size FROM parts",
               [&](const sql::Query& row) { balance += weight_of(row.number(0), row.number(1)); });
  for_each_row("SELECT row, length FROM pieces",
               [&](const sql::Query& row) { balance -= weight_of(row.number(0), row.number(1)); });
  if (balance != 0) throw FormatError("the objects and their pieces do not match");

  for_each_row("SELECT attributes, tags, lock, encryption FROM uploads",
               [](const sql::Query& row) { verify_metadata(row, 0); });
  for (const char* query : {"SELECT value FROM bucket_settings", "SELECT policy FROM access_keys"}) {
    for_each_row(query, [](const sql::Query& row) { verify_document(row.view(0)); });
  }
}

CatalogDamaged damage_in(const sql::Connection& db, std::string_view cause) {
  return {db.is_postgres() ? CatalogDamaged::Place::postgres : CatalogDamaged::Place::file, cause};
}

}  // namespace

void verify_rows(sql::Connection& db, const std::stop_token& stop) try {
  steps::cluster(db);
  verify_objects(db, stop);
} catch (const FormatError& error) {
  throw damage_in(db, error.what());
}

void verify_file(sql::Sqlite& db, const std::stop_token& stop) {
  const std::string fault = db.find_corruption(stop);
  require_not_stopped(stop);
  if (!fault.empty()) throw damage_in(db, fault);
  verify_rows(db, stop);
}

void verify_rules(sql::Connection& db, const std::stop_token& stop) {
  for (protocol::CheckRequest request;; require_not_stopped(stop)) {
    const protocol::CheckReply page = steps::check(db, request);
    if (!page.problems.empty()) throw damage_in(db, page.problems.front());
    if (!page.truncated) return;
    request.cursor = page.cursor;
  }
}

}  // namespace crowfly::gateway
