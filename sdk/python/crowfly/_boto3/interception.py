"""Takes over a call's transfer from botocore's events. All that comes before and after stays botocore's own."""

from typing import Any

import botocore.utils

from crowfly._boto3 import get_object, internals, put_object
from crowfly._boto3.call import Call, Declined, Reply

_CONTEXT_KEY = "crowfly"  # In botocore's request context.
_ANSWERS = {
    "GetObject": get_object.get_object,
    "PutObject": put_object.put_object,
    "UploadPart": put_object.upload_part,
}


def install(boto: Any) -> None:
    events = boto.meta.events
    # Handlers of the shortest name are called last, so this one sees what all the others did to the request.
    events.register_last("before-call", _answer)
    events.register_first("after-call.s3", _count_plain)
    # Older botocore takes the MD5 of every body, which only a plain request needs.
    digest = getattr(botocore.utils, "conditionally_calculate_md5", None)
    for event in ("before-call.s3.PutObject", "before-call.s3.UploadPart"):
        if digest in internals.handlers_of(boto, event):
            events.unregister(event, digest)
            events.register_last("before-call", _only_for(event, digest))


def _only_for(event: str, handler: Any) -> Any:
    return lambda **details: handler(**details) if details["event_name"] == event else None


def _answer(model: Any, params: dict[str, Any], context: dict[str, Any], **_: Any) -> Reply | None:
    observed, built = context.pop(internals.OBSERVED, None), context.pop(internals.BUILT, None)
    if observed is None or model.name not in _ANSWERS:
        return None
    client, arguments, validates = observed
    call = Call(client._store, model, arguments, validates, built)
    try:
        reply = _ANSWERS[model.name](call, params)
    except Exception as error:
        client.meta.events.emit(f"after-call-error.s3.{model.name}", exception=error, context=context)
        raise
    if reply is None:
        if client._declines:
            raise Declined(call.expects_refusal)
        context[_CONTEXT_KEY] = call
    return reply


def _count_plain(http_response: Any, parsed: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    call: Call | None = context.pop(_CONTEXT_KEY, None)
    if call is None or http_response.status_code >= 300:
        return
    read = parsed.get("ContentLength", 0)
    if call.expects_refusal and read:
        get_object.fall_back_for_change(call.store)
    call.store.count_plain(read=read, written=call.plain_bytes)
