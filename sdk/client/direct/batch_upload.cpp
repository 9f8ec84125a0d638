#include "sdk/client/direct/batch_upload.h"

#include <algorithm>

#include "layout/crc.h"
#include "sdk/client/direct/reserved_space.h"
#include "sdk/client/http/openssl_call.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::client {
namespace {

using layout::kBlockBytes;

// The objects one after another, each from the start of a block, so that one command writes a whole run of them.
struct Packing {
  explicit Packing(std::span<const Member> members) {
    offsets.reserve(members.size());
    for (const Member& member : members) {
      const uint64_t padded = layout::round_up(member.bytes.size(), kBlockBytes);
      if (padded > 0 && (runs.empty() || runs.back() + padded > protocol::kMaxRunBytes)) runs.push_back(0);
      if (padded > 0) runs.back() += padded;
      offsets.push_back(bytes);
      bytes += padded;
    }
  }

  std::vector<uint64_t> runs;
  std::vector<uint64_t> offsets;
  uint64_t bytes = 0;
};

// The bytes of all the runs. Objects that are whole chunks need no padding, and so are written from where they are.
struct Image {
  struct Sealed {
    std::string key;
    std::string tags;
  };

  Image(std::span<const Member> members, const Packing& packing, bool encrypts)
      : is_in_place(!encrypts && std::ranges::all_of(members, is_whole_chunks)),
        bytes(is_in_place ? 0 : packing.bytes),
        sealed(members.size()) {
    for (size_t i = 0; i < members.size() && !is_in_place; ++i) {
      std::byte* place = bytes.data() + packing.offsets[i];
      if (encrypts && !members[i].bytes.empty()) {
        sealed[i] = encrypt(members[i].bytes, place);
      } else {
        std::copy_n(members[i].bytes.data(), members[i].bytes.size(), place);
      }
    }
  }

  static bool is_whole_chunks(const Member& member) {
    return !member.bytes.empty() && member.bytes.size() % layout::kChunkBytes == 0;
  }

  // Each object is a blob, with a key of its own.
  static Sealed encrypt(std::span<const std::byte> plain, std::byte* out) {
    Sealed made{random_bytes(layout::kKeyBytes)};
    layout::Cipher cipher(made.key);
    for (uint64_t at = 0; at < plain.size(); at += layout::kChunkBytes) {
      const auto chunk = plain.subspan(at, std::min<size_t>(layout::kChunkBytes, plain.size() - at));
      made.tags.append(platform::chars_of(cipher.encrypt(at / layout::kChunkBytes, chunk, out + at)));
    }
    return made;
  }

  bool is_in_place;
  std::vector<std::byte> bytes;
  std::vector<Sealed> sealed;
};

void write_runs(ReservedSpace& space, std::span<const Member> members, const Image& image, const Packing& packing) {
  struct Writes {
    ~Writes() {
      for (const std::future<void>& write : pending) {
        if (write.valid()) write.wait();
      }
    }

    std::vector<std::future<void>> pending;
  } writes;
  const size_t count = image.is_in_place ? members.size() : packing.runs.size();
  writes.pending.reserve(count);
  uint64_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto bytes = image.is_in_place ? members[i].bytes : std::span(image.bytes).subspan(offset, packing.runs[i]);
    space.require_lease();
    writes.pending.push_back(space.start_write(offset, bytes));
    offset += bytes.size();
  }
  for (std::future<void>& write : writes.pending) space.await(std::move(write));
}

// An object's own segment: the same blocks of each copy of its run.
layout::Segment cut_from(const layout::Segment& run, uint64_t offset, std::span<const std::byte> bytes,
                         const std::string& tags) {
  std::vector<uint32_t> checksums(layout::divide_up(bytes.size(), layout::kChunkBytes));
  for (size_t chunk = 0; chunk < checksums.size(); ++chunk) {
    const auto rest = bytes.subspan(chunk * layout::kChunkBytes);
    checksums[chunk] = layout::crc32c(rest.first(std::min<size_t>(rest.size(), layout::kChunkBytes)));
  }
  layout::Segment segment{
      .bytes = bytes.size(), .shards = run.shards, .parity = run.parity, .is_encrypted = !tags.empty()};
  for (layout::Shard& shard : segment.shards) {
    shard.extent.first_block += (offset - run.offset) / kBlockBytes;
    shard.extent.blocks = layout::divide_up(bytes.size(), kBlockBytes);
    shard.checksums = checksums;
    shard.tags = tags;
  }
  return segment;
}

protocol::CommitBatchRequest commit_for(const protocol::Grant& grant, std::span<const Member> members,
                                        const Packing& packing, const Image& image) {
  protocol::CommitBatchRequest commit{grant.blob};
  commit.objects.resize(members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    const auto bytes = members[i].bytes;
    protocol::CommitBatchRequest::Object& object = commit.objects[i];
    object.key = members[i].request.key;
    object.checksum = layout::Checksum::of_crc(layout::Algorithm::crc32c, layout::crc32c(bytes));
    add_headers(object.headers, members[i].request);
    if (bytes.empty()) continue;
    const layout::Segment& run = layout::touching(grant.segments, packing.offsets[i], 1).front();
    const auto stored = image.is_in_place ? bytes : std::span(image.bytes).subspan(packing.offsets[i], bytes.size());
    object.segments.push_back(cut_from(run, packing.offsets[i], stored, image.sealed[i].tags));
    object.data_key = image.sealed[i].key;
  }
  return commit;
}

}  // namespace

bool upload_batch(Context& context, std::span<const Member> members, const std::stop_token& stop) {
  const auto asks_for_encryption = [](const Member& member) { return is_requested(member.request.encryption); };
  const bool must_encrypt = std::ranges::any_of(members, asks_for_encryption);
  if (must_encrypt && !std::ranges::all_of(members, asks_for_encryption)) return false;
  const std::string& bucket = members.front().request.bucket;
  const std::string subject = object_url(bucket, "");
  const Packing packing(members);
  context.devices.list({stop});
  ReservedSpace space(context, subject, stop);
  protocol::Grant grant;
  try {
    Reserved reserved = context.reservations.reserve(
        protocol::ReserveBatchRequest{bucket, packing.runs, /*encrypts=*/true, must_encrypt}, {stop});
    space.hold(std::move(reserved.first));
    grant = std::move(reserved.second);
  } catch (const Error& error) {
    if (!is_full(error)) throw;
    // Under Path::direct they still go direct, one by one.
    if (context.config.path != Path::direct) throw FallbackNeeded(FallbackNeeded::Reason::declined, error.what());
    return false;
  }
  const auto is_run = [](const layout::Segment& segment, uint64_t bytes) {
    return segment.bytes == bytes && segment.data_shards() == 1;
  };
  if (!std::ranges::equal(grant.segments, packing.runs, is_run) || (must_encrypt && !grant.is_each_encrypted)) {
    throw Error(ErrorKind::protocol, subject + ": the gateway's grant is not what was asked for");
  }
  space.adopt(grant);
  const Image image(members, packing, grant.is_each_encrypted);
  write_runs(space, members, image, packing);
  space.flush(packing.bytes);

  const protocol::CommitBatchRequest commit = commit_for(grant, members, packing, image);
  const HttpReply reply = space.commit("commit-batch", commit);
  const auto stored = decode_reply<protocol::CommitBatchReply>(reply.body).objects;
  if (stored.size() != members.size()) throw Error(ErrorKind::protocol, subject + ": the commit's reply is too short");
  const Route route = space.route();
  for (size_t i = 0; i < members.size(); ++i) {
    context.diagnostics.direct_write_bytes += members[i].bytes.size();
    *members[i].result = {stored[i].etag, members[i].bytes.size(), route, stored[i].version_id,
                          as_for_put({}, stored[i], commit.objects[i].checksum, /*is_whole=*/true)};
  }
  return true;
}

}  // namespace crowfly::client
