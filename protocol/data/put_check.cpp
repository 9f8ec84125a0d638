#include "protocol/data/put_check.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {

void fields(auto& io, CheckPutRequest& request) { CROWFLY_FIELDS(io.required, request, target, headers); }

void fields(auto& io, CheckPutReply& reply) {
  CROWFLY_FIELDS(io.required, reply, bucket, key, headers);
  CROWFLY_FIELDS(io.optional, reply, upload_id, part_number, checksum_algorithm, reply_headers);
}

CROWFLY_MESSAGE(CheckPutRequest);
CROWFLY_MESSAGE(CheckPutReply);

}  // namespace crowfly::protocol
