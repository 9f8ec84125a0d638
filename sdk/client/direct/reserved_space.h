#pragma once

#include <future>

#include "sdk/client/context.h"
#include "sdk/client/direct/protocol.h"
#include "sdk/engine/blob_writer.h"

namespace crowfly::client {

// A reservation's segments, written only through controllers that are recorded with it, and only under its lease.
class ReservedSpace {
 public:
  ReservedSpace(Context& context, std::string subject, const std::stop_token& stop);
  ReservedSpace(const ReservedSpace&) = delete;
  ReservedSpace& operator=(const ReservedSpace&) = delete;
  ~ReservedSpace();  // Releases what was not committed. Requires that no write is in flight.

  void hold(std::shared_ptr<Reservation> reservation) { reservation_ = std::move(reservation); }
  // Connects to its devices, and records their controllers. Throws FallbackNeeded if one is out of reach.
  void adopt(protocol::Grant grant);

  void require_lease();  // Before each write.
  std::future<void> start_write(uint64_t offset, std::span<const std::byte> bytes);
  void await(std::future<void> done);
  void flush(uint64_t size);  // Once every write has been awaited.

  // Whether a controller ended with its path rather than its drive: by ANA, or because the gateway that embeds the
  // device has restarted.
  bool has_lost_only_a_path();
  // Bytes whose writes succeeded, verified. Requires that no write is in flight.
  void read_back(uint64_t offset, std::span<std::byte> buffer);

  template <class Message>
  HttpReply commit(std::string_view route, const Message& message) {
    HttpReply reply = post(context_.service, route, message, subject_, retry_, Effect::change);
    committed_ = true;
    return reply;
  }

  Reservation& reservation() const { return *reservation_; }
  const engine::BlobWriter& writer() const { return writer_; }
  const std::string& data_key() const { return data_key_; }  // Empty unless the segments are encrypted.
  Route route() const { return context_.devices.route(devices_); }

 private:
  void connect(const DeviceSet& devices);

  Context& context_;
  const std::string subject_;
  const RetryOptions retry_;
  std::shared_ptr<Reservation> reservation_;
  DeviceSet devices_;
  std::shared_ptr<const protocol::DeviceList> first_list_;  // That it connected by.
  std::shared_ptr<layout::Layout> written_;
  std::string data_key_;
  engine::BlobWriter writer_;
  bool committed_ = false;
};

inline bool is_requested(const Encryption& encryption) {
  return encryption.server_side || !encryption.customer_key.empty();
}

// Whether a reservation was refused for lack of room, in the pool or in a quota.
inline bool is_full(const Error& error) {
  return error.code() == "InsufficientStorage" || error.code() == "QuotaExceeded";
}

// The headers of a commit's reply, as a PUT's would have been.
Headers as_for_put(Headers headers, const protocol::CommitReply& stored, const layout::Checksum& checksum,
                   bool is_whole);

}  // namespace crowfly::client
