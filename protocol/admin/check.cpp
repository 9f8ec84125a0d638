#include "protocol/admin/check.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, CheckCursor& cursor) {
  io.optional("stage", cursor.stage);
  io.optional("device", cursor.device);
  io.optional("from", cursor.from);
  io.optional("after_blob", cursor.after_blob);
}

void fields(auto& io, CheckRequest& request) {
  io.optional("cursor", request.cursor);
  io.optional("max_rows", request.max_rows);
}

void fields(auto& io, CheckReply& reply) {
  io.required("cursor", reply.cursor);
  io.required("truncated", reply.truncated);
  io.required("extents", reply.extents);
  io.required("blobs", reply.blobs);
  io.required("problems", reply.problems);
}

CROWFLY_MESSAGE(CheckRequest);
CROWFLY_MESSAGE(CheckReply);

}  // namespace crowfly::protocol
