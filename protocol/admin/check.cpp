#include "protocol/admin/check.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, CheckCursor& cursor) { CROWFLY_FIELDS(io.optional, cursor, stage, device, from, after_blob); }

void fields(auto& io, CheckRequest& request) { CROWFLY_FIELDS(io.optional, request, cursor, max_rows); }

void fields(auto& io, CheckReply& reply) {
  CROWFLY_FIELDS(io.required, reply, cursor, truncated, extents, blobs, problems);
}

CROWFLY_MESSAGE(CheckRequest);
CROWFLY_MESSAGE(CheckReply);

}  // namespace crowfly::protocol
