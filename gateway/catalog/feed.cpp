#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxChangesReported = 10'000;

}  // namespace

uint64_t steps::advance_feed(sql::Connection& db) {
  db.run("UPDATE cluster SET feed = feed + 1");
  return db.number("SELECT feed FROM cluster");
}

void steps::add_to_feed(sql::Connection& db, layout::BucketId bucket, layout::RowId row) {
  db.run("UPDATE cluster SET feed = feed + 1");
  db.run("INSERT INTO feed (number, bucket, row) VALUES ((SELECT feed FROM cluster), ?, ?)", bucket, row);
}

Future<layout::RenewReply> Catalog::changes(layout::RenewRequest request) {
  return database_->read([request = std::move(request)](sql::Connection& db) {
    layout::RenewReply reply;
    reply.feed = db.number("SELECT feed FROM cluster");
    reply.drop = db.number("SELECT id FROM buckets WHERE name = ?", request.bucket) != number(request.bucket_id) ||
                 request.since < db.number("SELECT feed_floor FROM cluster") || request.since > reply.feed;
    auto row = db.query("SELECT row FROM feed WHERE number > ? AND (bucket = ? OR bucket = ?)", request.since,
                        request.bucket_id, steps::kEveryBucket);
    while (!reply.drop && row.next()) {
      reply.changed.push_back(row.number<layout::RowId>(0));
      reply.drop = reply.changed.size() > kMaxChangesReported;
    }
    if (reply.drop) reply.changed.clear();
    return reply;
  });
}

}  // namespace crowfly::gateway
