// The lease feed: of each change record's events, the rows whose layouts clients must drop. It has a table of its own,
// so that a renewal reads nothing of the objects that were only added, and it reaches further back.

#include "gateway/catalog/changes/feed.h"

#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxChangesReported = 10'000;
constexpr uint64_t kFeedNumbersKept = 100'000;

const sql::Select<std::tuple<uint64_t, uint64_t, layout::BucketId>(std::string)> kFeedRange{
    {kCluster, kBuckets}, "SELECT feed, feed_floor, (SELECT id FROM buckets WHERE name = $1) FROM cluster"};
// Bucket 0 stands for every one.
const sql::Select<layout::RowId(uint64_t, layout::BucketId, size_t)> kStaleRows{
    {kFeed}, "SELECT row FROM feed WHERE number > $1 AND (bucket = $2 OR bucket = 0) ORDER BY number LIMIT $3"};
const sql::Lookup<FeedRow(uint64_t, size_t)> kOldestOfFeed{
    {kFeed}, kFeed.select() + " WHERE number <= $1 ORDER BY number LIMIT $2"};

}  // namespace

void steps::add_to_feed(sql::Transaction& db, const std::vector<ObjectEvent>& events) {
  if (events.empty()) return;
  db.update(kCluster, [&](ClusterRow& cluster) {
    for (const ObjectEvent& event : events) {
      if (event.kind == ObjectEvent::Kind::created || event.is_marker) continue;
      db.insert(kFeed, {++cluster.feed, event.bucket, event.row});
    }
  });
}

size_t steps::trim_feed(sql::Transaction& db, size_t most) {
  const uint64_t floor = db.update(kCluster, [most](ClusterRow& cluster) {
                             if (cluster.feed <= cluster.feed_floor + kFeedNumbersKept) return;
                             cluster.feed_floor = std::min(cluster.feed - kFeedNumbersKept, cluster.feed_floor + most);
                           }).feed_floor;
  db.load(kFeed, kOldestOfFeed, floor, most);
  size_t trimmed = 0;
  for (; const auto old = db.known_up_to(kFeed, floor); ++trimmed) db.erase(kFeed, old->number);
  return trimmed;
}

Future<protocol::RenewReply> Feed::renew(protocol::RenewRequest request) {
  return database_.read([request = std::move(request)](sql::Transaction& db) {
    const auto [feed, floor, bucket] = db.value(kFeedRange, request.bucket);
    protocol::RenewReply reply{.feed = feed};
    reply.drop = bucket != request.bucket_id || request.since < floor || request.since > feed;
    if (reply.drop) return reply;
    reply.changed = db.all(kStaleRows, request.since, bucket, kMaxChangesReported + 1);
    reply.drop = reply.changed.size() > kMaxChangesReported;
    if (reply.drop) reply.changed.clear();
    return reply;
  });
}

}  // namespace crowfly::gateway
