#include "crowfly/batch.h"

#include <fmt/core.h>

#include "crowfly/client.h"
#include "sdk/client/direct/batch_layouts.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/open_batch.h"
#include "sdk/client/transfer/plain_batch.h"

namespace crowfly {
namespace {

// Nothing if it is for plain S3 to do.
template <class Request>
std::optional<client::FetchedBatch> try_fetch(client::Context& context, const Request& request,
                                              const std::stop_token& stop) {
  client::check_bucket(request.bucket);
  std::optional<client::FetchedBatch> fetched;
  context.fallbacks.try_read([&] { fetched = client::fetch_batch(context, request, {stop}); });
  return fetched;
}

ObjectBatch batch_of(const std::shared_ptr<client::Context>& context, client::BatchContents contents,
                     const layout::Lease& lease = {}) {
  return ObjectBatch(std::make_shared<client::OpenBatch>(context, std::move(contents), lease));
}

}  // namespace

ObjectBatch::ObjectBatch(std::shared_ptr<client::OpenBatch> batch) noexcept : batch_(std::move(batch)) {}

size_t ObjectBatch::size() const noexcept { return batch_->contents().objects.size(); }

ListedObject ObjectBatch::object(size_t index) const {
  const protocol::BatchEntry entry = batch_->entry_at(index);
  return {std::string(entry.key), entry.size, std::string(entry.etag), Time(entry.modified_at)};
}

std::vector<ListedObject> ObjectBatch::objects() const {
  std::vector<ListedObject> all(size());
  for (size_t index = 0; index < all.size(); ++index) all[index] = object(index);
  return all;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): stop tokens go by value, as in the standard library.
Reader ObjectBatch::open(size_t index, std::stop_token stop) const { return Reader(batch_->open(index, stop)); }

Pending ObjectBatch::read_async(std::span<const ObjectRead> reads, std::stop_token stop) const {
  return Pending(client::read_objects(batch_, reads, std::move(stop)));
}

std::string ObjectBatch::save() const { return client::save_batch(batch_->contents()); }

ObjectBatch Client::open_batch(const BatchRequest& request) const {
  if (request.keys.size() > protocol::kMaxBatchObjects) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("s3://{}: a batch has at most 1,000 keys, not {}", request.bucket, request.keys.size()));
  }
  for (const std::string& key : request.keys) client::check_names(request.bucket, key);
  auto fetched = try_fetch(*context_, protocol::BatchRequest{request.bucket, request.keys}, request.stop);
  if (!fetched) return batch_of(context_, client::plain_batch(*context_, request));
  return batch_of(context_, std::move(fetched->contents), fetched->lease);
}

client::OpenListing client::open_listing(const std::shared_ptr<Context>& context, const ListRequest& request) {
  ListRequest page = request;
  page.max_keys = std::min<size_t>(page.max_keys, protocol::kMaxBatchObjects);
  const protocol::ListRequest message{
      page.bucket, page.prefix, page.delimiter, page.start_after, page.continuation_token, page.max_keys};
  if (auto fetched = try_fetch(*context, message, request.stop)) {
    return {std::make_shared<OpenBatch>(context, std::move(fetched->contents), fetched->lease),
            std::move(fetched->common_prefixes), std::move(fetched->next_continuation_token)};
  }
  ListResult listed = s3::list_objects(context->service, page);
  return {std::make_shared<OpenBatch>(context, plain_batch(page.bucket, listed.objects)),
          std::move(listed.common_prefixes), std::move(listed.next_continuation_token)};
}

ListedBatch Client::list_batch(const ListRequest& request) const {
  client::OpenListing page = client::open_listing(context_, request);
  return {ObjectBatch(std::move(page.batch)), std::move(page.common_prefixes), std::move(page.next_continuation_token)};
}

ObjectBatch Client::restore_batch(std::string_view saved) const {
  return batch_of(context_, client::parse_saved_batch(saved));
}

}  // namespace crowfly
