#include "gateway/store/store.h"

#include <algorithm>
#include <deque>

#include "gateway/blobs/blob_upload.h"
#include "platform/random.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kCachedStepBytes = 256 << 10;  // Stays in the processor's cache until it is sent.

// Ending on a chunk boundary spares the next read from fetching that chunk again.
std::span<std::byte> next_step(std::span<std::byte> room, uint64_t next, uint64_t end) {
  return next + room.size() < end ? room.first(room.size() - next % layout::kChunkBytes) : room.first(end - next);
}

}  // namespace

Task<std::shared_ptr<LeasedLayout>> Store::open(ObjectName name, Selection selection, bool with_layout) {
  auto leased = std::make_shared<LeasedLayout>();
  leased->leased_at = leases.now();
  leased->resolved = co_await objects.resolve(name, selection, with_layout);
  if (!leased->resolved.is_cached || leased->resolved.layout.size == 0) co_return leased;
  auto checked = caches.evict_unreadable(std::vector(1, leased->resolved.object.row), arenas.lost_devices());
  const std::set<layout::RowId> unreadable = co_await checked;
  if (!unreadable.empty()) throw no_such_key(name.key);
  co_return leased;
}

void Store::unlock(Resolved& resolved, std::string_view customer_key) const {
  require_customer_key(resolved.object.metadata.encryption, customer_key);
  for (size_t piece = 0; piece < resolved.sealed_keys.size(); ++piece) {
    resolved.layout.pieces[piece].key = keyring.unseal_data_key(resolved.sealed_keys[piece], customer_key);
  }
}

Task<> Store::read(std::shared_ptr<LeasedLayout> leased, Sink& sink, engine::Share share) {
  const Span span = *leased->resolved.span;
  const uint64_t end = span.offset + span.length;
  if (span.length > layout::kChunkBytes) leases.keep(leased);
  for (uint64_t next = span.offset; next < end;) {
    Buffers::Buffer buffer = buffers.take(end - next, share);
    const auto bytes = next_step(buffer.bytes.first(std::min(buffer.bytes.size(), kCachedStepBytes)), next, end);
    if (!engine.read_cached(leased->resolved.layout, next, bytes)) {
      buffer = {};
      co_return co_await read_ahead(std::move(leased), next, sink, share);
    }
    if (!leases.is_current(*leased)) co_await leases.hold(*leased);
    co_await sink.write(bytes);
    next += bytes.size();
    if (next < end) co_await give_way();
  }
}

Task<> Store::read_ahead(std::shared_ptr<LeasedLayout> leased, uint64_t from, Sink& sink, engine::Share share) {
  struct Read {
    Buffers::Buffer buffer;
    Future<> done;
  };
  const std::shared_ptr<const layout::Layout> layout(leased, &leased->resolved.layout);
  const uint64_t end = leased->resolved.span->offset + leased->resolved.span->length;
  std::deque<Read> reads;
  for (uint64_t next = from; next < end || !reads.empty(); reads.pop_front()) {
    while (next < end && (reads.empty() || (reads.size() < window && buffers.plentiful(share)))) {
      Read read{buffers.take(end - next, share)};
      std::span<std::byte>& bytes = read.buffer.bytes;
      bytes = next_step(bytes, next, end);
      engine.read(layout, next, bytes, read.buffer.kept_until(read.done.when_done()), {}, share);
      next += bytes.size();
      reads.push_back(std::move(read));
    }
    co_await leases.settle(*leased, reads.front().done);
    co_await sink.write(reads.front().buffer.bytes);
  }
}

Task<Stored> Store::put(Destination destination, Source& source, Metadata metadata, WriteCondition condition,
                        Actor actor) {
  Commit commit{std::move(destination), {}, {}, std::move(metadata), std::move(condition)};
  if (!actor.place) {
    const Bucket bucket = co_await objects.find_bucket(commit.destination.bucket);
    actor.place.emplace(bucket.pool, bucket.scheme);
  }
  const auto [pool, scheme] = *actor.place;
  const bool is_encrypted = commit.metadata.encryption.is_on();
  BlobUpload upload(arenas, buffers, window,
                    Demand{.scheme = scheme, .claimant = actor.claimant, .pool = pool, .is_encrypted = is_encrypted},
                    actor.share);
  upload.persist(engine);
  std::string sealed_key;
  if (is_encrypted) {
    const std::string key = platform::random_bytes(layout::kKeyBytes);
    upload.set_key(key);
    sealed_key = keyring.seal_data_key(key, actor.customer_key);
  }
  std::exception_ptr error;
  try {
    co_await upload.receive(source);
    commit.summary = co_await source.finish();
    if (!actor.customer_key.empty()) commit.summary.etag = etag_under(actor.customer_key, commit.summary.etag);
    NewBlob blob = co_await upload.flush();
    blob.sealed_key = std::move(sealed_key);
    commit.content = std::move(blob);
    if (actor.before_commit) co_await actor.before_commit();
    co_return co_await objects.commit(std::move(commit));
  } catch (...) {
    error = std::current_exception();
  }
  co_await upload.abandon();
  std::rethrow_exception(error);
}

}  // namespace crowfly::gateway
