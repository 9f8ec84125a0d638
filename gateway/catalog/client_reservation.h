#pragma once

#include "gateway/catalog/granter.h"
#include "gateway/catalog/quotas.h"

namespace crowfly::gateway {

struct ClientReservation {
  Destination destination;  // Its bucket is empty if that has been deleted.
  Granter::Terms terms;
  uint64_t bytes = 0;
  uint64_t shards = 0;
  quotas::Amount charged;  // Only if 0.4.0 made it.
  bool ended = false;
  std::optional<std::string> etag;
  VersionId version{};
};

std::optional<ClientReservation> find_client_reservation(sql::Connection& db, const ReservationId& id,
                                                         const std::string& access_key);
Error reservation_ended();

}  // namespace crowfly::gateway
