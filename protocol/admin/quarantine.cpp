#include "protocol/admin/quarantine.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, HeldController& held) {
  io.required("device", held.device);
  io.required("path", held.path);
  io.required("host_nqn", held.host_nqn);
  io.required("id", held.id);
  io.optional("head", held.head);
  io.required("state", held.state);
  io.required("reason", held.reason);
}

void fields(auto& io, Quarantined& entry) {
  id_field<layout::BlobId>(io, "reservation", entry.reservation);
  io.required("device", entry.device);
  io.required("bytes", entry.bytes);
  io.required("since_ms", entry.since);
  io.required("writer", entry.writer);
  io.optional("bucket", entry.bucket);
  io.optional("key", entry.key);
  io.required("controllers", entry.controllers);
}

void fields(auto& io, QuarantineRequest& request) {
  io.optional("after_reservation", request.after_reservation);
  io.optional("after_device", request.after_device);
}

void fields(auto& io, QuarantineReply& reply) {
  io.required("entries", reply.entries);
  io.required("truncated", reply.truncated);
}

void fields(auto& io, ReleaseQuarantineRequest& request) {
  id_field<layout::BlobId>(io, "reservation", request.reservation);
  io.optional("device", request.device);
  io.required("writer_is_gone", request.writer_is_gone);
  io.optional("though_connected", request.though_connected);
}

void fields(auto& io, ReleaseQuarantineReply& reply) { io.required("bytes", reply.bytes); }

CROWFLY_MESSAGE(QuarantineRequest);
CROWFLY_MESSAGE(QuarantineReply);
CROWFLY_MESSAGE(ReleaseQuarantineRequest);
CROWFLY_MESSAGE(ReleaseQuarantineReply);

}  // namespace crowfly::protocol
