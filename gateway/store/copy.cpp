#include "gateway/store/store.h"

namespace crowfly::gateway {
namespace {

constexpr int kCopyAttempts = 5;

struct HashingSink : Sink {
  Task<> write(std::span<const std::byte> bytes) override {
    if (md5) md5->update(bytes);
    if (checksum) checksum->update(bytes);
    co_return;
  }

  std::optional<layout::Hasher> md5;
  std::optional<layout::Hasher> checksum;
};

// Whoever may read a piece of a blob gets the key of all of it, so an encrypted object is shared only whole.
bool can_share(const Resolved& source, const CopyRequest& request, PoolId pool) {
  const Encryption& encryption = source.object.metadata.encryption;
  return source.bucket.pool == pool && encryption.kind == request.encryption.kind &&
         request.source_customer_key == request.actor.customer_key &&
         (!encryption.is_on() || source.span->length == source.object.summary.size);
}

}  // namespace

class Store::CopySource : public Source {
 public:
  // Without an algorithm, the bytes keep the summary that they have.
  CopySource(Store& store, std::shared_ptr<LeasedLayout> leased, std::optional<layout::Algorithm> algorithm,
             const engine::Share& share)
      : store_(store), leased_(std::move(leased)), share_(share), next_(leased_->resolved.span->offset) {
    if (algorithm) checksum_.emplace(*algorithm);
    store_.leases.keep(leased_);
  }

  uint64_t size() const override { return leased_->resolved.span->length; }

  Task<> fill(std::span<std::byte> buffer) override {
    Future<> done;
    store_.engine.read({leased_, &leased_->resolved.layout}, next_, buffer, done.when_done(), {}, share_);
    try {
      co_await store_.leases.settle(*leased_, done);
    } catch (const Error& error) {
      if (error.code() != Code::layout_expired) throw;
      throw SourceChanged();
    }
    if (checksum_) {
      md5_.update(buffer);
      checksum_->update(buffer);
    }
    next_ += buffer.size();
  }

  Task<Summary> finish() override {
    if (!checksum_) co_return leased_->resolved.object.summary;
    co_return Summary{size(), platform::to_hex(md5_.finish().digest), ObjectChecksum{checksum_->finish()}};
  }

 private:
  Store& store_;
  const std::shared_ptr<LeasedLayout> leased_;
  const engine::Share share_;
  layout::Hasher md5_{layout::Algorithm::md5};
  std::optional<layout::Hasher> checksum_;
  uint64_t next_;
};

Task<Stored> Store::rewrite(std::shared_ptr<LeasedLayout> source, const CopyRequest& request, Metadata metadata) {
  const uint64_t size = source->resolved.span->length;
  if (size > kMaxUploadBytes) {
    throw Error(Code::invalid_request, "A copy to another pool or encryption is at most 5 GiB; copy it in parts.");
  }
  co_await objects.check_write(request.destination, request.condition, request.lock, size);
  const auto& kept = source->resolved.object.summary.checksum;
  const bool keeps_algorithm = kept && request.destination.upload_id.empty();
  const auto algorithm =
      request.algorithm.value_or(keeps_algorithm ? kept->value.algorithm : layout::Algorithm::crc64nvme);
  CopySource bytes(*this, std::move(source), algorithm, request.actor.share);
  co_return co_await put(request.destination, bytes, std::move(metadata), request.condition, request.actor);
}

// The part keeps its ETag and checksum, which its client has listed.
Task<> Store::encrypt_part(PlainPart plain, layout::Instant leased_at, const CompleteRequest& request) {
  const auto source = std::make_shared<LeasedLayout>();
  source->leased_at = leased_at;
  source->resolved.object.summary = plain.part.summary;
  source->resolved.span = Span{0, plain.part.summary.size};
  source->resolved.layout = std::move(plain.layout);
  CopySource bytes(*this, source, std::nullopt, request.actor.share);
  Destination destination = request.upload;
  destination.part_number = plain.part.number;
  Metadata metadata;
  metadata.encryption.kind = Encryption::Kind::managed;
  WriteCondition unchanged;
  unchanged.etag_in.emplace(1, plain.part.summary.etag);
  try {
    co_await put(std::move(destination), bytes, std::move(metadata), std::move(unchanged), request.actor);
  } catch (const Error& error) {
    // It was uploaded again meanwhile, which the caller's next look at the parts will show.
    if (error.code() != Code::precondition_failed) throw;
  }
}

Task<Summary> Store::summarise(std::shared_ptr<LeasedLayout> source, const CopyRequest& request) {
  Summary summary = source->resolved.object.summary;
  summary.size = source->resolved.span->length;
  HashingSink sink;
  if (!request.destination.upload_id.empty()) {
    sink.md5.emplace(layout::Algorithm::md5);
    sink.checksum.emplace(request.algorithm.value_or(layout::Algorithm::crc64nvme));
  } else if (request.algorithm && !(summary.checksum && summary.checksum->composite_parts == 0 &&
                                    summary.checksum->value.algorithm == *request.algorithm)) {
    sink.checksum.emplace(*request.algorithm);
  }
  if (!sink.checksum) co_return summary;

  co_await read(std::move(source), sink, request.actor.share);
  summary.checksum = ObjectChecksum{sink.checksum->finish()};
  if (sink.md5) summary.etag = platform::to_hex(sink.md5->finish().digest);
  if (sink.md5 && !request.actor.customer_key.empty())
    summary.etag = etag_under(request.actor.customer_key, summary.etag);
  co_return summary;
}

Task<Stored> Store::copy(CopyRequest request) {
  const bool to_part = !request.destination.upload_id.empty();
  const PartRules rules = co_await objects.check_write(request.destination, request.condition, request.lock, 0);
  if (to_part) {
    request.algorithm = rules.algorithm;
    request.encryption = rules.encryption;
    require_customer_key(rules.encryption, request.actor.customer_key);
  }
  const Bucket bucket = co_await objects.find_bucket(request.destination.bucket);
  bool with_layout = to_part || request.algorithm;
  for (int attempt = 1;; ++attempt) {
    const auto source = co_await open(request.source, request.selection, with_layout);
    Resolved& resolved = source->resolved;
    request.check_source(resolved);
    unlock(resolved, request.source_customer_key);
    if (!resolved.span ||
        (request.selection.kind == Selection::Kind::range && request.selection.last >= resolved.object.summary.size)) {
      throw Error(Code::invalid_range, "Range specified is not valid for source object of size: " +
                                           std::to_string(resolved.object.summary.size));
    }
    if (to_part && resolved.span->length > kMaxUploadBytes) {
      throw Error(Code::entity_too_large, "A copied part is at most 5 GiB.");
    }
    // As on AWS, where every bucket has a default, a copy does not come out in the clear.
    if (!request.encryption.is_on() && resolved.object.metadata.encryption.is_on())
      request.encryption.kind = Encryption::Kind::managed;
    Commit commit{request.destination,
                  SharedBytes{resolved.object.row, resolved.span->offset, to_part ? 0 : resolved.object.parts},
                  Summary{},
                  Metadata{request.attributes.value_or(resolved.object.metadata.attributes),
                           request.tags.value_or(resolved.object.metadata.tags), request.lock, request.encryption},
                  request.condition};
    if (!request.attributes) drop_origin(commit.metadata.attributes);
    set_storage_class(commit.metadata.attributes, request.storage_class);
    if (!can_share(resolved, request, bucket.pool)) {
      if (!std::exchange(with_layout, true)) continue;
      co_return co_await rewrite(source, request, std::move(commit.metadata));
    }
    commit.summary = co_await summarise(source, request);
    if (request.actor.before_commit) co_await request.actor.before_commit();
    std::vector<RepairJob> raises;
    try {
      co_return co_await objects.commit(std::move(commit));
    } catch (const SourceChanged&) {
      if (attempt >= kCopyAttempts) throw;
    } catch (const SourceTooWeak& weak) {
      if (attempt >= kCopyAttempts) throw;
      for (const layout::BlobId& blob : weak.blobs) raises.push_back({blob, weak.scheme});
    }
    if (raises.empty()) continue;
    const ClusterRecord record = co_await cluster.cluster();
    RepairSetting setting(record, arenas.lost_devices(), request.actor.share);
    for (const RepairJob& job : raises) co_await blob_repairer.repair(job, setting);
  }
}

}  // namespace crowfly::gateway
