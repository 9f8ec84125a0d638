"""Takes over a call's transfer from botocore's events. All that comes before and after stays botocore's own."""

from typing import Any

import botocore.utils

from crowfly import _get_object, _put_object
from crowfly._call import Call, Declined, Reply

CONTEXT_KEY = "crowfly"  # In botocore's request context. Only a crowfly.Client puts a Call there.
ANSWERS = {
    "GetObject": _get_object.get_object,
    "PutObject": _put_object.put_object,
    "UploadPart": _put_object.upload_part,
}


def install(events: Any) -> None:
    # Handlers of the shortest name are called last, so this one sees what all the others did to the request.
    events.register_last("before-call", _answer)
    events.register_first("after-call.s3", _count_plain)
    # Older botocore takes the MD5 of every body, which only a plain request needs.
    digest = botocore.utils.conditionally_calculate_md5
    for event in ("before-call.s3.PutObject", "before-call.s3.UploadPart"):
        if digest in events._emitter._handlers.prefix_search(event):
            events.unregister(event, digest)
            events.register_last("before-call", _only_for(event, digest))


def _only_for(event: str, handler: Any) -> Any:
    return lambda **details: handler(**details) if details["event_name"] == event else None


def _answer(params: dict[str, Any], context: dict[str, Any], **_: Any) -> Reply | None:
    call: Call | None = context.get(CONTEXT_KEY)
    if call is None:
        return None
    try:
        reply = ANSWERS[call.model.name](call, params)
    except Exception as error:
        call.client.meta.events.emit(f"after-call-error.s3.{call.model.name}", exception=error, context=context)
        raise
    if reply is not None:
        del context[CONTEXT_KEY]
    elif call.client._in_transfer:
        raise Declined(call.expects_refusal)
    return reply


def _count_plain(http_response: Any, parsed: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    call: Call | None = context.pop(CONTEXT_KEY, None)
    if call is None or http_response.status_code >= 300:
        return
    store = call.client._store
    read = parsed.get("ContentLength", 0)
    if call.expects_refusal and read:
        _get_object.fall_back_for_change(store)
    store.count_plain(read=read, written=call.plain_bytes)
