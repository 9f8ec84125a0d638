#include "protocol/data/messages.h"

#include "protocol/data/layout_fields.h"

namespace crowfly::protocol {

template <class Io>
void fields(Io& io, LayoutReply& reply) {
  using Form = LayoutReply::Form;
  uint32_t version = 1;
  io.required("version", version);
  if (version != 1)
    throw layout::UnsupportedError("layout version " + std::to_string(version) + " needs a later release");
  fields(io, reply.cluster);
  CROWFLY_FIELDS(io.required, reply, bucket_id, row, stamp, feed);
  io.required("lease_ms", reply.lease);
  io.required("size", reply.layout.size);
  io.optional("priority", reply.priority);
  bool in_body = reply.form == Form::in_body;
  bool unchanged = reply.form == Form::unchanged;
  io.optional("in_body", in_body);
  io.optional("unchanged", unchanged);
  if (!in_body && !unchanged) io.required("pieces", reply.layout.pieces);
  if constexpr (Io::kReading) {
    if (in_body) reply.form = Form::in_body;
    if (unchanged) reply.form = Form::unchanged;
    layout::validate(reply.layout);
  }
}

void fields(auto& io, Device& device) {
  CROWFLY_FIELDS(io.required, device, id, jbof, blocks, paths);
  CROWFLY_FIELDS(io.optional, device, host_nqn, trusts_flush, trusts_address);
}

void fields(auto& io, DeviceList& list) {
  fields(io, list.cluster);
  io.required("devices", list.devices);
}

void fields(auto& io, RenewRequest& request) { CROWFLY_FIELDS(io.required, request, bucket, bucket_id, since); }

void fields(auto& io, RenewReply& reply) {
  fields(io, reply.cluster);
  io.required("lease_ms", reply.lease);
  CROWFLY_FIELDS(io.required, reply, feed, drop, changed);
}

void fields(auto& io, HoldRequest& request) { CROWFLY_FIELDS(io.required, request, bucket, key, blobs); }

void fields(auto& io, HoldReply& reply) { io.required("lease_ms", reply.lease); }

void fields(auto& io, ReserveRequest& request) {
  CROWFLY_FIELDS(io.required, request, bucket, key);
  CROWFLY_FIELDS(io.optional, request, upload_id, part_number);
  io.required("bytes", request.bytes);
  CROWFLY_FIELDS(io.optional, request, expected_bytes, writes_parity, encrypts, headers);
}

void fields(auto& io, Controller& controller) {
  CROWFLY_FIELDS(io.required, controller, device, path, host_nqn, id);
  io.optional("head", controller.head);
}

void fields(auto& io, ExtendRequest& request) {
  io.required("blob", request.blob);
  CROWFLY_FIELDS(io.optional, request, bytes, offset, controllers);
}

template <class Io>
void fields(Io& io, Grant& grant) {
  fields(io, grant.cluster);
  io.required("blob", grant.blob);
  io.required("lease_ms", grant.lease);
  io.required("segments", grant.segments);
  cipher_field(io, grant.is_encrypted, grant.segments);
  io.optional("encrypt_each", grant.is_each_encrypted);
  io.optional("priority", grant.priority);
  if constexpr (Io::kReading) layout::validate(grant.segments, layout::Stage::reserved);
}

void fields(auto& io, CommitRequest& request) {
  io.required("blob", request.blob);
  written_fields(io, request);
  binary_field(io, "md5", request.md5);
  if (!request.md5.empty() && request.md5.size() != layout::digest_bytes(layout::Algorithm::md5))
    throw layout::FormatError("\"md5\" must be 16 bytes");
}

void fields(auto& io, ReleaseRequest& request) { CROWFLY_FIELDS(io.required, request, blob, in_doubt); }

void fields(auto& io, DamageReport& report) { io.required("blobs", report.blobs); }

CROWFLY_MESSAGE(LayoutReply);
CROWFLY_MESSAGE(DeviceList);
CROWFLY_MESSAGE(RenewRequest);
CROWFLY_MESSAGE(RenewReply);
CROWFLY_MESSAGE(HoldRequest);
CROWFLY_MESSAGE(HoldReply);
CROWFLY_MESSAGE(ReserveRequest);
CROWFLY_MESSAGE(ExtendRequest);
CROWFLY_MESSAGE(Grant);
CROWFLY_MESSAGE(CommitRequest);
CROWFLY_MESSAGE(CommitReply);
CROWFLY_MESSAGE(ReleaseRequest);
CROWFLY_MESSAGE(DamageReport);

}  // namespace crowfly::protocol
