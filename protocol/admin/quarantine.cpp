#include "protocol/admin/quarantine.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, HeldController& held) {
  CROWFLY_FIELDS(io.required, held, device, path, host_nqn, id);
  io.optional("head", held.head);
  CROWFLY_FIELDS(io.required, held, state, reason);
}

void fields(auto& io, Quarantined& entry) {
  id_field<layout::BlobId>(io, "reservation", entry.reservation);
  CROWFLY_FIELDS(io.required, entry, device, bytes);
  io.required("since_ms", entry.since);
  io.required("writer", entry.writer);
  CROWFLY_FIELDS(io.optional, entry, bucket, key);
  io.required("controllers", entry.controllers);
}

void fields(auto& io, QuarantineRequest& request) {
  CROWFLY_FIELDS(io.optional, request, after_reservation, after_device);
}

void fields(auto& io, QuarantineReply& reply) { CROWFLY_FIELDS(io.required, reply, entries, truncated); }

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
