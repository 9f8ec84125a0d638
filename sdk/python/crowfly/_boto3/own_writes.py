"""Lets a client with consistency="cached" read what it has itself changed through boto3."""

from typing import Any
from urllib.parse import unquote

from crowfly._core.store import Store

_CONTEXT_KEY = "crowfly_changes"


def watch(events: Any, store: Store) -> None:
    def note(params: dict[str, Any], model: Any, context: dict[str, Any], **_: Any) -> None:
        if model.http["method"] not in ("GET", "HEAD"):
            context[_CONTEXT_KEY] = params

    # After an error too, since the change may have been made.
    def forget(context: dict[str, Any], **_: Any) -> None:
        arguments = context.get(_CONTEXT_KEY, {})
        for named in [arguments, *arguments.get("Delete", {}).get("Objects", ())]:
            if "Key" in named:
                store.forget(arguments["Bucket"], named["Key"])
        if isinstance(source := arguments.get("RenameSource"), str):  # With or without its bucket.
            path = unquote(source).removeprefix("/")
            for key in {path, path.removeprefix(f"{arguments['Bucket']}/")}:
                store.forget(arguments["Bucket"], key)

    events.register("before-parameter-build.s3", note)
    events.register_first("after-call.s3", forget)
    events.register_first("after-call-error.s3", forget)
