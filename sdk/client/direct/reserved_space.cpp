#include "sdk/client/direct/reserved_space.h"

#include <algorithm>

#include "sdk/client/http/openssl_call.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::client {
namespace {

constexpr std::chrono::milliseconds kConnectStopCheck{50};

template <class Start>
std::future<void> as_future(const Start& start) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  start([promise](const std::exception_ptr& error) { error ? promise->set_exception(error) : promise->set_value(); });
  return future;
}

}  // namespace

ReservedSpace::ReservedSpace(Context& context, std::string subject, const std::stop_token& stop)
    : context_(context), subject_(std::move(subject)), retry_{stop}, writer_(stop) {}

ReservedSpace::~ReservedSpace() {
  if (reservation_ && !committed_) reservation_->release(writer_.devices_in_doubt(), retry_.stop);
}

void ReservedSpace::adopt(protocol::Grant grant) {
  context_.devices.set_priority(grant.priority);
  if (grant.is_encrypted && data_key_.empty() && writer_.capacity() == 0) {
    data_key_ = random_bytes(layout::kKeyBytes);
    writer_.set_key(data_key_);
  }
  if (grant.is_encrypted == data_key_.empty())
    throw Error(ErrorKind::protocol, subject_ + ": the gateway's grants differ in their cipher");
  DeviceSet named;
  add_devices(named, grant.segments);
  context_.devices.observe(grant.cluster, named, retry_);
  std::erase_if(named, [this](layout::DeviceId device) { return devices_.contains(device); });
  auto known = context_.devices.list(retry_);
  try {
    if (!named.empty()) connect(named);
  } catch (const FallbackNeeded&) {
    // A gateway that has restarted serves its embedded device on another port.
    if (!context_.devices.changed_since(known, retry_)) throw;
    known = context_.devices.list(retry_);
    connect(named);
  }
  if (!first_list_) first_list_ = known;

  for (layout::Segment& segment : grant.segments) {
    if (segment.offset != writer_.capacity()) {
      throw Error(ErrorKind::protocol, subject_ + ": the gateway's grant does not follow on from the last");
    }
    std::vector<std::shared_ptr<engine::Channel>> channels;
    channels.reserve(segment.shards.size());
    for (const layout::Shard& shard : segment.shards) channels.push_back(reservation_->channel(shard.extent.device));
    writer_.add_segment(std::move(segment), std::move(channels));
  }
}

void ReservedSpace::connect(const DeviceSet& devices) {
  using Opened = std::shared_ptr<engine::Channel>;
  std::vector<std::future<Opened>> openings;
  for (const layout::DeviceId device : devices) {
    const auto promise = std::make_shared<std::promise<Opened>>();
    openings.push_back(promise->get_future());
    context_.devices.engine().open_channel(device, [promise](Opened channel, const std::exception_ptr& error) {
      error ? promise->set_exception(error) : promise->set_value(std::move(channel));
    });
  }
  std::vector<Opened> channels;
  std::optional<FallbackNeeded> fallback;
  for (std::future<Opened>& opening : openings) {
    while (opening.wait_for(kConnectStopCheck) != std::future_status::ready) throw_if_stopped(retry_.stop);
    try {
      channels.push_back(opening.get());
    } catch (const engine::Error& error) {
      fallback.emplace(FallbackNeeded::Reason::no_fabric, error.what());
    }
  }
  if (fallback) throw FallbackNeeded(*fallback);
  reservation_->record(channels, retry_);
  devices_.insert(devices.begin(), devices.end());
}

void ReservedSpace::require_lease() {
  throw_if_stopped(retry_.stop);
  reservation_->require_lease(retry_);
}

std::future<void> ReservedSpace::start_write(uint64_t offset, std::span<const std::byte> bytes) {
  written_.reset();
  return as_future([&](engine::Done done) { writer_.write(offset, bytes, std::move(done)); });
}

void ReservedSpace::await(std::future<void> done) try { done.get(); } catch (const engine::Error& error) {
  throw_if_stopped(retry_.stop);
  // A lease that ran out closes the channels, and is then the cause.
  reservation_->require_lease(retry_);
  const std::string message = subject_ + ": " + error.what();
  if (error.fault() == engine::Fault::out_of_bounds) throw Error(ErrorKind::protocol, message);
  throw Error(ErrorKind::device, message, error.fault() == engine::Fault::no_space ? "InsufficientStorage" : "");
}

void ReservedSpace::flush(uint64_t size) {
  reservation_->require_lease(retry_);
  await(as_future([&](engine::Done done) { writer_.finish(size, std::move(done)); }));
  reservation_->end_writes({});
}

bool ReservedSpace::has_lost_only_a_path() {
  for (const layout::DeviceId device : devices_) {
    if (const auto channel = reservation_->channel(device); channel && channel->went_on_standby()) return true;
  }
  const auto is_embedded = [this](const protocol::Device& one) {
    return devices_.contains(one.id) && !one.host_nqn.empty();
  };
  return first_list_ && std::ranges::any_of(first_list_->devices, is_embedded) &&
         context_.devices.changed_since(first_list_, retry_) &&
         context_.devices.list(retry_)->cluster != first_list_->cluster;
}

void ReservedSpace::read_back(uint64_t offset, std::span<std::byte> buffer) {
  if (!written_) {
    std::vector<layout::Segment> segments = writer_.written_data();
    written_ = std::make_shared<layout::Layout>(layout::Layout{segments.back().end()});
    written_->pieces.push_back(
        {0, written_->size, layout::BlobVersion{reservation_->blob()}, 0, std::move(segments), data_key_});
  }
  await(as_future([&](engine::Done done) {
    context_.devices.engine().read(written_, offset, buffer, std::move(done), retry_.stop);
  }));
  require_lease();
}

Headers as_for_put(Headers headers, const protocol::CommitReply& stored, const layout::Checksum& checksum,
                   bool is_whole) {
  headers.erase("content-type");
  headers.erase("cache-control");
  headers["content-length"] = "0";
  headers["etag"] = stored.etag;
  if (!stored.version_id.empty()) headers[std::string(kVersionHeader)] = stored.version_id;
  if (headers.contains("x-amz-object-size")) return headers;  // An append, whose checksum is not the object's.
  headers[std::string(layout::header_name(checksum.algorithm))] = platform::to_base64(checksum.digest);
  if (is_whole) headers["x-amz-checksum-type"] = "FULL_OBJECT";
  return headers;
}

}  // namespace crowfly::client
