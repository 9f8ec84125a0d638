#include "protocol/admin/upkeep.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, RedundancyRequest& request) {
  io.required("bucket", request.bucket);
  io.required("redundancy", request.redundancy);
}

void fields(auto& io, DeviceRequest& request) {
  io.required("device", request.device);
  io.required("action", request.action);
}

void fields(auto& io, AddDeviceRequest& request) {
  io.required("paths", request.paths);
  io.optional("replaces", request.replaces);
  io.optional("overwrite", request.overwrite);
}

void fields(auto& io, AddDeviceReply& reply) { io.required("device", reply.device); }

void fields(auto&, EmptyRequest&) {}

void fields(auto& io, ResumeRequest& request) { io.optional("writers_are_gone", request.writers_are_gone); }

void fields(auto& io, MoveCatalogRequest& request) { io.required("url", request.url); }

void fields(auto& io, MovedCatalog& reply) {
  io.required("database", reply.database);
  io.required("rows", reply.rows);
  io.required("objects", reply.objects);
}

void fields(auto& io, LostObject& object) {
  io.required("bucket", object.bucket);
  io.required("key", object.key);
  io.optional("version_id", object.version_id);
  io.optional("upload_id", object.upload_id);
}

void fields(auto& io, LostObjects& lost) {
  io.required("objects", lost.objects);
  io.required("truncated", lost.truncated);
}

CROWFLY_MESSAGE(RedundancyRequest);
CROWFLY_MESSAGE(DeviceRequest);
CROWFLY_MESSAGE(AddDeviceRequest);
CROWFLY_MESSAGE(AddDeviceReply);
CROWFLY_MESSAGE(EmptyRequest);
CROWFLY_MESSAGE(ResumeRequest);
CROWFLY_MESSAGE(MoveCatalogRequest);
CROWFLY_MESSAGE(MovedCatalog);
CROWFLY_MESSAGE(LostObjects);

}  // namespace crowfly::protocol
