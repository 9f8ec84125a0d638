#include "gateway/store/store.h"

namespace crowfly::gateway {
namespace {

constexpr int kAttempts = 5;

struct HashingSink : Sink {
  Task<> write(std::span<const std::byte> bytes) override {
    if (md5) md5->update(bytes);
    if (checksum) checksum->update(bytes);
    co_return;
  }

  std::optional<layout::Hasher> md5;
  std::optional<layout::Hasher> checksum;
};

}  // namespace

Task<Summary> Store::summarise(std::shared_ptr<Snapshot> source, const CopyRequest& request) {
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

  co_await read(std::move(source), sink);
  summary.checksum = ObjectChecksum{sink.checksum->finish()};
  if (sink.md5) summary.etag = layout::to_hex(sink.md5->finish().digest);
  co_return summary;
}

Task<Stored> Store::copy(CopyRequest request) {
  const bool to_part = !request.destination.upload_id.empty();
  const auto algorithm = co_await catalog_.check_write(request.destination, request.condition, request.lock, 0);
  if (to_part) request.algorithm = algorithm;

  for (int attempt = 1;; ++attempt) {
    const auto source = co_await open(request.source, request.selection,
                                      /*with_layout=*/to_part || request.algorithm);
    const Resolved& resolved = source->resolved;
    request.check_source(resolved);
    if (!resolved.span ||
        (request.selection.kind == Selection::Kind::range && request.selection.last >= resolved.object.summary.size)) {
      throw Error(Code::invalid_range, "Range specified is not valid for source object of size: " +
                                           std::to_string(resolved.object.summary.size));
    }
    if (to_part && resolved.span->length > kMaxUploadBytes) {
      throw Error(Code::entity_too_large, "A copied part is at most 5 GiB.");
    }
    Commit commit{request.destination,
                  SharedBytes{resolved.object.row, resolved.span->offset, to_part ? 0 : resolved.object.parts},
                  Summary{},
                  Metadata{request.attributes.value_or(resolved.object.metadata.attributes),
                           request.tags.value_or(resolved.object.metadata.tags), request.lock},
                  request.condition};
    commit.summary = co_await summarise(source, request);
    std::vector<RepairJob> raises;
    try {
      co_return co_await catalog_.commit(std::move(commit));
    } catch (const SourceChanged&) {
      if (attempt == kAttempts) throw;
    } catch (const SourceTooWeak& weak) {
      if (attempt == kAttempts) throw;
      for (const layout::BlobId& blob : weak.blobs) raises.push_back({blob, weak.scheme});
    }
    if (raises.empty()) continue;
    const ClusterRecord cluster = co_await catalog_.cluster();
    const Mender::Setting setting{pool_of(cluster.devices), cluster.scheme, arenas_.lost_devices()};
    for (const RepairJob& job : raises) co_await mender_.mend(job, setting);
  }
}

}  // namespace crowfly::gateway
