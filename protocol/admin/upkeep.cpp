#include "protocol/admin/upkeep.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, RedundancyRequest& request) { CROWFLY_FIELDS(io.required, request, bucket, redundancy); }

void fields(auto& io, DeviceRequest& request) { CROWFLY_FIELDS(io.required, request, device, action); }

void fields(auto& io, AddDeviceRequest& request) {
  io.required("paths", request.paths);
  CROWFLY_FIELDS(io.optional, request, replaces, overwrite);
}

void fields(auto& io, AddDeviceReply& reply) { io.required("device", reply.device); }

void fields(auto&, EmptyRequest&) {}

void fields(auto& io, ResumeRequest& request) { io.optional("writers_are_gone", request.writers_are_gone); }

void fields(auto& io, MoveCatalogRequest& request) { io.required("url", request.url); }

void fields(auto& io, MovedCatalog& reply) { CROWFLY_FIELDS(io.required, reply, database, rows, objects); }

void fields(auto& io, LostObject& object) {
  CROWFLY_FIELDS(io.required, object, bucket, key);
  CROWFLY_FIELDS(io.optional, object, version_id, upload_id);
}

void fields(auto& io, LostObjects& lost) { CROWFLY_FIELDS(io.required, lost, objects, truncated); }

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
