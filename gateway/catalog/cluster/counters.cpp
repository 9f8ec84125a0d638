#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

uint64_t advance(sql::Transaction& db, uint64_t ClusterRow::* counter) {
  return db.update(kCluster, [counter](ClusterRow& cluster) { ++(cluster.*counter); }).*counter;
}

}  // namespace

layout::RowId steps::new_row(sql::Transaction& db) { return layout::RowId{advance(db, &ClusterRow::last_row)}; }
uint64_t steps::new_ticket(sql::Transaction& db) { return advance(db, &ClusterRow::last_ticket); }
uint64_t steps::advance_feed(sql::Transaction& db) { return advance(db, &ClusterRow::feed); }
void steps::count_other_change(sql::Transaction& db) { advance(db, &ClusterRow::other_changes); }

}  // namespace crowfly::gateway
