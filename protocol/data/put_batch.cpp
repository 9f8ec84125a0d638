#include "protocol/data/put_batch.h"

#include "protocol/data/layout_fields.h"

namespace crowfly::protocol {

void fields(auto& io, ReserveBatchRequest& request) {
  CROWFLY_FIELDS(io.required, request, bucket, runs);
  CROWFLY_FIELDS(io.optional, request, encrypts, encrypt_each);
}

void fields(auto& io, CommitBatchRequest::Object& object) {
  io.required("key", object.key);
  written_fields(io, object);
}

void fields(auto& io, CommitBatchRequest& request) {
  io.required("blob", request.reservation);
  io.required("objects", request.objects);
}

void fields(auto& io, CommitBatchReply& reply) { io.required("objects", reply.objects); }

CROWFLY_MESSAGE(ReserveBatchRequest);
CROWFLY_MESSAGE(CommitBatchRequest);
CROWFLY_MESSAGE(CommitBatchReply);

}  // namespace crowfly::protocol
