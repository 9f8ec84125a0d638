#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxChangesReported = 10'000;

}  // namespace

void steps::add_to_feed(sql::Connection& db, layout::BucketId bucket, layout::RowId row) {
  db.gather("INSERT INTO feed (number, bucket, row) VALUES (?, ?, ?)", advance_feed(db), bucket, row);
}

Future<protocol::RenewReply> ChangeLog::changes(protocol::RenewRequest request) {
  return database_.read([request = std::move(request)](sql::Connection& db) {
    protocol::RenewReply reply;
    auto feed =
        db.query("SELECT feed, feed_floor, (SELECT id FROM buckets WHERE name = ?) FROM cluster", request.bucket);
    feed.next();
    reply.feed = feed.number(0);
    reply.drop = feed.number<layout::BucketId>(2) != request.bucket_id || request.since < feed.number(1) ||
                 request.since > reply.feed;
    if (reply.drop) return reply;
    auto row = db.query("SELECT row FROM feed WHERE number > ? AND (bucket = ? OR bucket = ?) ORDER BY number LIMIT ?",
                        request.since, request.bucket_id, steps::kEveryBucket, kMaxChangesReported + 1);
    while (!reply.drop && row.next()) {
      reply.changed.push_back(row.number<layout::RowId>(0));
      reply.drop = reply.changed.size() > kMaxChangesReported;
    }
    if (reply.drop) reply.changed.clear();
    return reply;
  });
}

}  // namespace crowfly::gateway
