#include "crowfly/error.h"
#include "sdk/client/direct/batch_leases.h"

namespace crowfly::client {
namespace {

constexpr std::string_view kMagic = "Crowfly batch 1\n";

// Blocks are checked against the layout, so nothing else would notice damage that gave a key another's layout.
std::string seal_of(std::string_view body) {
  return layout::checksum(layout::Algorithm::crc32c, platform::bytes_of(body)).digest;
}

}  // namespace

std::string save_batch(const BatchContents& contents) {
  layout::BinaryWriter out;
  out.string(contents.bucket);
  out.string(contents.scope.cluster.raw());
  out.number(number(contents.scope.bucket_id));
  out.number(contents.feed);
  out.string(contents.objects.bytes());
  const std::string body = out.take();
  return std::string(kMagic).append(seal_of(body)).append(body);
}

BatchContents parse_saved_batch(std::string_view saved) try {
  if (!saved.starts_with(kMagic)) throw layout::FormatError("it is not from ObjectBatch::save() of this release");
  saved.remove_prefix(kMagic.size());
  const std::string_view seal = saved.substr(0, layout::digest_bytes(layout::Algorithm::crc32c));
  saved.remove_prefix(seal.size());
  if (seal != seal_of(saved)) throw layout::FormatError("it is damaged or cut short");

  layout::BinaryReader in(saved);
  BatchContents contents;
  contents.bucket = in.string();
  contents.scope.cluster = layout::ClusterId::from_raw(in.string());
  contents.scope.bucket_id = layout::BucketId{in.number()};
  contents.feed = in.number();
  contents.objects = protocol::PackedObjects(std::string(in.string()));
  return contents;
} catch (const layout::FormatError& error) {
  throw Error(ErrorKind::invalid_argument, std::string("the saved batch cannot be restored: ") + error.what());
}

}  // namespace crowfly::client
