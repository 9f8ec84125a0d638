// Numbers that are given out once.

#include <array>

#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

enum Counter : size_t { kRow, kTicket, kFeed };

constexpr std::array kAdditions{"UPDATE cluster SET last_row = last_row + ?",
                                "UPDATE cluster SET last_ticket = last_ticket + ?",
                                "UPDATE cluster SET feed = feed + ?"};

std::array<uint64_t, 3> stored_counters(sql::Connection& db) {
  return db.memo().recall("", [&] {
    auto row = db.query("SELECT last_row, last_ticket, feed FROM cluster");
    return row.next() ? std::array{row.number(kRow), row.number(kTicket), row.number(kFeed)}
                      : std::array<uint64_t, 3>{};
  });
}

uint64_t advance(sql::Connection& db, Counter counter) {
  db.memo().add(kAdditions.at(counter), {}, 1);
  return stored_counters(db).at(counter) + db.memo().unsettled(kAdditions.at(counter), {});
}

}  // namespace

void steps::rehearse_counters(sql::Connection& db) { stored_counters(db); }
layout::RowId steps::new_row(sql::Connection& db) { return layout::RowId{advance(db, kRow)}; }
uint64_t steps::new_ticket(sql::Connection& db) { return advance(db, kTicket); }
uint64_t steps::advance_feed(sql::Connection& db) { return advance(db, kFeed); }

}  // namespace crowfly::gateway
