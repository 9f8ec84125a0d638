#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "layout/lease.h"
#include "protocol/data/put_batch.h"
#include "sdk/client/lease_renewer.h"
#include "sdk/client/s3/service.h"
#include "sdk/engine/channel.h"

namespace crowfly::client {

// The gateway waits for retired space to come back only if the writer cannot do with less.
enum class Need { required, optional };

// A reservation's lease, and the controllers recorded with it. Its writer and the renewer may call it at once.
class Reservation {
 public:
  Reservation(Service& service, const Clock& clock, std::string subject, const layout::BlobId& blob,
              const layout::Lease& lease);

  const layout::BlobId& blob() const { return blob_; }
  layout::Lease lease() const;

  // Asks for more space, from where the last grant ended.
  protocol::Grant grow(uint64_t offset, uint64_t bytes, const RetryOptions& retry, Need need);
  // Returns once the gateway knows the channels' controllers.
  void record(const std::vector<std::shared_ptr<engine::Channel>>& channels, const RetryOptions& retry);
  std::shared_ptr<engine::Channel> channel(layout::DeviceId device) const;  // Null if none is recorded.

  // Throws Error, with the channels closed, unless the lease holds or can be renewed.
  void require_lease(const RetryOptions& retry);
  // Renews the lease if that is due, and closes the channels if it has run out. Does not throw.
  void renew_due(const std::stop_token& stop);

  // Requires that nothing is in flight. From then on, the end of the lease closes no channel, as others share them.
  void end_writes(const std::vector<layout::DeviceId>& in_doubt);
  void release(const std::vector<layout::DeviceId>& in_doubt, const std::stop_token& stop) noexcept;

 private:
  protocol::Grant extend(protocol::ExtendRequest request, const RetryOptions& retry, Need need = Need::required);
  void renew(const RetryOptions& retry);
  void lapse(const std::string& cause);

  Service& service_;
  const Clock& clock_;
  const std::string subject_;
  const layout::BlobId blob_;
  mutable std::mutex mutex_;
  layout::Lease lease_;
  std::map<layout::DeviceId, std::shared_ptr<engine::Channel>> channels_;
  std::optional<Error> lapsed_;
};

using Reserved = std::pair<std::shared_ptr<Reservation>, protocol::Grant>;

// Keeps alive every reservation that someone still holds. Any thread may call it.
class Reservations {
 public:
  // Without `background`, leases are renewed only when the owner calls renew_due().
  Reservations(Service& service, const Clock& clock, bool background);

  // These throw FallbackNeeded if this key may not write directly.
  Reserved reserve(const protocol::ReserveRequest& request, const RetryOptions& retry, Need need);
  Reserved reserve(const protocol::ReserveBatchRequest& request, const RetryOptions& retry);
  // False if there is none left.
  bool renew_due(const std::stop_token& stop);

 private:
  Reserved ask(std::string_view route, const auto& request, const std::string& subject, const RetryOptions& retry,
               Need need);

  Service& service_;
  const Clock& clock_;
  std::mutex mutex_;
  std::list<std::weak_ptr<Reservation>> live_;
  LeaseRenewer renewer_;  // Last, since its thread uses the rest.
};

}  // namespace crowfly::client
