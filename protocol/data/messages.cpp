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
  io.required("bucket_id", reply.bucket_id);
  io.required("row", reply.row);
  io.required("stamp", reply.stamp);
  io.required("feed", reply.feed);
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
  io.required("id", device.id);
  io.required("jbof", device.jbof);
  io.required("blocks", device.blocks);
  io.required("paths", device.paths);
  io.optional("host_nqn", device.host_nqn);
  io.optional("trusts_flush", device.trusts_flush);
  io.optional("trusts_address", device.trusts_address);
}

void fields(auto& io, DeviceList& list) {
  fields(io, list.cluster);
  io.required("devices", list.devices);
}

void fields(auto& io, RenewRequest& request) {
  io.required("bucket", request.bucket);
  io.required("bucket_id", request.bucket_id);
  io.required("since", request.since);
}

void fields(auto& io, RenewReply& reply) {
  fields(io, reply.cluster);
  io.required("lease_ms", reply.lease);
  io.required("feed", reply.feed);
  io.required("drop", reply.drop);
  io.required("changed", reply.changed);
}

void fields(auto& io, HoldRequest& request) {
  io.required("bucket", request.bucket);
  io.required("key", request.key);
  io.required("blobs", request.blobs);
}

void fields(auto& io, HoldReply& reply) { io.required("lease_ms", reply.lease); }

void fields(auto& io, ReserveRequest& request) {
  io.required("bucket", request.bucket);
  io.required("key", request.key);
  io.optional("upload_id", request.upload_id);
  io.optional("part_number", request.part_number);
  io.required("bytes", request.bytes);
  io.optional("expected_bytes", request.expected_bytes);
  io.optional("writes_parity", request.writes_parity);
  io.optional("encrypts", request.encrypts);
  io.optional("headers", request.headers);
}

void fields(auto& io, Controller& controller) {
  io.required("device", controller.device);
  io.required("path", controller.path);
  io.required("host_nqn", controller.host_nqn);
  io.required("id", controller.id);
  io.optional("head", controller.head);
}

void fields(auto& io, ExtendRequest& request) {
  io.required("blob", request.blob);
  io.optional("bytes", request.bytes);
  io.optional("offset", request.offset);
  io.optional("controllers", request.controllers);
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
}

void fields(auto& io, ReleaseRequest& request) {
  io.required("blob", request.blob);
  io.required("in_doubt", request.in_doubt);
}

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
