#include "protocol/data/rename.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, RenameRequest::Rename& rename) {
  CROWFLY_FIELDS(io.required, rename, source, key);
  io.optional("headers", rename.headers);
}

void fields(auto& io, RenameRequest& request) {
  CROWFLY_FIELDS(io.required, request, bucket, renames);
  io.optional("token", request.token);
}

void fields(auto& io, RenameReply::Object& object) {
  io.required("etag", object.etag);
  CROWFLY_FIELDS(io.optional, object, version_id, source_version_id);
}

void fields(auto& io, RenameReply& reply) { io.required("objects", reply.objects); }

CROWFLY_MESSAGE(RenameRequest);
CROWFLY_MESSAGE(RenameReply);

}  // namespace crowfly::protocol
