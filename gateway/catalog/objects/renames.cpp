// Renaming: copies that share their sources' bytes, and the deletion of those sources, in one transaction.

#include "gateway/catalog/caches/room.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/steps.h"
#include "layout/binary.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

// A transaction holds several rows for each piece that it shares or drops.
constexpr size_t kMaxPieces = 30'000;

std::string digest_of(std::string_view text) {
  return layout::checksum(layout::Algorithm::sha256, platform::bytes_of(text)).digest;
}

// A receipt is a reservation that has ended, and so is forgotten with the results of commits. It has no bucket, so no
// client can name it. Its `etag` is a digest of the parameters, and its `key` has the results.
ReservationId receipt_id(layout::BucketId bucket, const std::string& token) {
  return ReservationId::from_raw(
      digest_of(fmt::format("{} {}", number(bucket), token)).substr(0, ReservationId::kBytes));
}

std::string encode_results(const std::vector<Renamed>& results) {
  layout::BinaryWriter out;
  for (const Renamed& result : results) {
    out.string(result.etag);
    for (const auto& version : {result.version, result.source_version}) out.string(version ? to_text(*version) : "");
  }
  return out.take();
}

std::vector<Renamed> decode_results(std::string_view stored) {
  std::vector<Renamed> results;
  for (layout::BinaryReader in(stored); !in.at_end();) {
    Renamed& result = results.emplace_back();
    result.etag = in.string();
    result.version = version_from_text(in.string());
    result.source_version = version_from_text(in.string());
  }
  return results;
}

struct RenameObjects {
  Renames renames;
  const RecentUses& uses;
  std::string digest = platform::to_hex(digest_of(renames.parameters));

  size_t keys() const { return 2 * renames.moves.size(); }

  void prefetch(sql::Transaction& db) const {
    if (!renames.token.empty()) db.prefetch_rows(kReservations, receipt_id(renames.bucket.id, renames.token));
    for (const auto& [source, key] : renames.moves) {
      prefetch::destination(db, {renames.bucket, source});
      prefetch::replacement(db, {renames.bucket, key});
    }
  }

  std::vector<Renamed> operator()(sql::Transaction& db) const {
    const BucketRow bucket = steps::bucket_row(db, renames.bucket);
    if (renames.token.empty()) return move_all(db, bucket);
    const ReservationId id = receipt_id(bucket.bucket.id, renames.token);
    if (const auto receipt = db.get(kReservations, id)) {
      if (receipt->etag == digest) return decode_results(receipt->key);
      throw Error(Code::idempotency_parameter_mismatch,
                  "The client token was used for another rename within the last hour; give each a token of its own.");
    }
    std::vector<Renamed> results = move_all(db, bucket);
    ReservationRow receipt{id};
    receipt.key = encode_results(results);
    receipt.ended_at = wall_time();
    receipt.etag = digest;
    db.insert(kReservations, receipt);
    return results;
  }

  // Returns the sources.
  std::vector<Object> check_all(sql::Transaction& db, const Bucket& bucket) const {
    std::vector<Object> sources;
    std::vector<Object> touched;  // Whose pieces will be shared or dropped.
    for (const auto& [source_key, key] : renames.moves) {
      auto source = steps::find_current(db, bucket.id, source_key);
      const auto replaced = steps::find_current(db, bucket.id, key);
      renames.check(sources.size(), source ? &source->object : nullptr, replaced ? &replaced->object : nullptr);
      if (!source) throw no_such_key(source_key);
      if (bucket.versioning != Versioning::never) touched.push_back(source->object);
      if (replaced && bucket.versioning != Versioning::enabled) touched.push_back(replaced->object);
      sources.push_back(std::move(source->object));
    }
    if (sources.size() > 1) require_few_pieces(db, touched);
    return sources;
  }

  // It also fetches them, which would otherwise take PostgreSQL round trips for each object.
  static void require_few_pieces(sql::Transaction& db, const std::vector<Object>& objects) {
    for (const Object& object : objects) {
      if (db.has_room_for_parts(object.parts)) prefetch::sharing(db, object.row);
    }
    db.finish_prefetching();
    size_t pieces = 0;
    for (const Object& object : objects) {
      pieces += db.under(kPieces, object.row).size();
      if (pieces <= kMaxPieces) continue;
      throw Error(Code::too_many_parts,
                  "The objects that these renames copy or replace have over 30,000 parts; rename fewer at once.");
    }
  }

  std::vector<Renamed> move_all(sql::Transaction& db, const BucketRow& row) const {
    const Bucket& bucket = row.bucket;
    const caches::Room room(db, uses, row);
    std::vector<Object> objects = check_all(db, bucket);
    std::set<std::string_view> destinations;
    for (const auto& move : renames.moves) destinations.insert(move.key);

    // Every source gives up its bytes before any is replaced, so that two keys can swap.
    std::vector<Renamed> results;
    const WallTime now = wall_time();
    for (size_t i = 0; i < objects.size(); ++i) {
      const auto& [source, key] = renames.moves[i];
      Object& object = objects[i];
      results.push_back({object.summary.etag, bucket.shown(object.version), bucket.shown(object.version)});
      if (source == key) continue;
      if (bucket.versioning == Versioning::never) {
        steps::detach_current(db, bucket.id, source, object);
        continue;
      }
      // A key's versions are in the order of their rows, so this one needs the newest.
      const SharedBytes bytes{object.row, 0, object.parts};
      object.row = steps::new_row(db);
      steps::share_whole(db, object.row, bytes);
      if (!destinations.contains(source)) steps::delete_current(db, bucket, source, now);
    }
    for (size_t i = 0; i < objects.size(); ++i) {
      const auto& [source, key] = renames.moves[i];
      if (source == key) continue;
      Object& object = objects[i];
      // Lifecycle rules count from it, for the version that this one replaces too.
      object.summary.modified_at = now;
      object.upload_id.clear();
      object.metadata.lock = {};
      drop_origin(object.metadata.attributes);
      // The pass that raises the bucket's redundancy may already be beyond the new key.
      if (row.is_raised) steps::queue_weak_blobs(db, object.row, bucket.scheme);
      results[i].version = bucket.shown(steps::put_object(db, bucket, key, std::move(object), {}).version);
    }
    room.make(0);
    return results;
  }
};

}  // namespace

Future<std::vector<Renamed>> ObjectCatalog::rename_objects(Renames renames) {
  return caches::write(database_, uses_, RenameObjects{std::move(renames), uses_});
}

}  // namespace crowfly::gateway
