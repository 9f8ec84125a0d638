"""An application's handlers of botocore's events are called on the direct path, or else they send the call plain."""

import io

import pytest
from botocore.handlers import disable_signing
from botocore.stub import Stubber
from comparing import Pair, comparable, crossing, fallbacks, outcome
from test_put_object import OF_THE_PATH

from harness.objects import MIB, random_bytes

DATA = random_bytes(MIB)


@pytest.fixture
def pair(gateway):
    return Pair(gateway)


def on_both(pair, event, handler):
    for s3 in (pair.boto, pair.ours):
        s3.meta.events.register(event, handler)


def put_and_head(pair):
    return lambda s3: (s3.put_object(**pair.names, Body=DATA), pair.bucket.head("k"))


def test_handlers_change_arguments_and_see_responses(pair):
    seen = []
    on_both(pair, "provide-client-params.s3.PutObject", lambda params, **_: params | {"ContentType": "by/handler"})
    on_both(pair, "before-parameter-build.s3.GetObject", lambda params, **_: params.update(Range="bytes=1-2"))
    on_both(pair, "before-call.s3.*", lambda model, **_: seen.append(model.name))
    on_both(pair, "after-call.s3", lambda parsed, http_response, **_: parsed.update(Seen=http_response.status_code))

    put, head = pair.direct(put_and_head(pair), OF_THE_PATH)
    assert (put["Seen"], head["ContentType"]) == (200, "by/handler")
    got = pair.direct(lambda s3: s3.get_object(**pair.names))
    assert (got["Seen"], got["Body"]) == (206, DATA[1:3])
    refused = pair.direct(lambda s3: s3.put_object(**pair.names, Body=DATA, IfNoneMatch="*"), ["HTTPHeaders"])
    assert refused[3]["Seen"] == 412
    assert seen == ["PutObject"] * 2 + ["GetObject"] * 2 + ["PutObject"] * 2


def add_header(request=None, params=None, **_):
    (params["headers"] if request is None else request.headers)["Content-Language"] = "fr"


@pytest.mark.parametrize("event", ["before-call", "request-created", "before-sign", "before-send"])
@pytest.mark.parametrize("scope", ["", ".s3.*", ".s3.PutObject"])
def test_a_header_that_a_handler_adds_is_sent(pair, event, scope):
    on_both(pair, event + scope, add_header)
    pair.ours.put_object(**pair.names, Body=DATA, ContentType="a/b")
    assert pair.bucket.head("k")["ContentLanguage"] == "fr"
    assert fallbacks(pair.ours) == {f"handler:{event}": 1}

    pair.ours.meta.events.unregister(event + scope, add_header)
    pair.ours.put_object(**pair.names, Body=DATA)
    assert pair.ours.stats()["direct_write_bytes"] == len(DATA)


def test_a_handler_of_before_sign_that_changes_nothing_leaves_the_call_direct(pair):
    seen = []

    def only_for_links(request, operation_name, **_):
        seen.append((operation_name, request.method))
        if request.context.get("is_presign_request"):
            request.url += "?x-id=link"

    pair.ours.meta.events.register("before-sign.s3", only_for_links)
    with crossing(pair.gateway, 0):
        pair.ours.put_object(**pair.names, Body=DATA)
        pair.ours.download_fileobj(**pair.names, Fileobj=(file := io.BytesIO()))
    assert (file.getvalue() == DATA, seen) == (True, [("PutObject", "PUT"), ("GetObject", "GET")])
    assert "x-id=link" in pair.ours.generate_presigned_url("get_object", pair.names)


@pytest.mark.parametrize(
    "change",
    [
        lambda request, **_: setattr(request, "url", request.url + "?x-id=1"),
        lambda request, **_: request.params.update({"x-id": "1"}),
        lambda request, **_: request.context.setdefault("signing", {}).update(region="elsewhere"),
        lambda request_signer, **_: request_signer.region_name and None,
        lambda request_signer, **_: setattr(request_signer, "note", 1),
    ],
    ids=["url", "query", "context", "reads the signer", "changes the signer"],
)
def test_any_other_change_before_signing_sends_the_call_plain(pair, change):
    pair.bucket.put("k", DATA)
    on_both(pair, "before-sign.s3.GetObject", change)
    expected, got = (outcome(lambda s3: s3.get_object(**pair.names), s3) for s3 in (pair.boto, pair.ours))
    assert (got, fallbacks(pair.ours)) == (expected, {"handler:before-sign": 1})


def test_a_handler_of_before_sign_may_forbid_a_call(pair):
    pair.ours.meta.events.register("before-sign.s3.PutObject", lambda **_: {}["forbidden"])
    with pytest.raises(KeyError, match="forbidden"):
        pair.ours.put_object(**pair.names, Body=DATA)
    assert pair.bucket.keys() == []


def test_a_handler_may_send_a_request_elsewhere_or_unsigned(pair):
    pair.bucket.put("k2", b"other")
    on_both(pair, "before-call.s3.GetObject", lambda params, **_: params.update(url=params["url"] + "2"))
    assert pair.ours.get_object(**pair.names)["Body"].read() == b"other"
    on_both(pair, "choose-signer.s3.*", disable_signing)
    with pytest.raises(pair.ours.exceptions.ClientError, match="AccessDenied"):
        pair.ours.put_object(**pair.names, Body=DATA)
    assert fallbacks(pair.ours) == {"handler:before-call": 1, "handler:choose-signer": 1}


def test_a_transfer_that_would_skip_a_handler_is_boto3s(pair):
    event = "before-parameter-build.s3.CreateMultipartUpload"
    pair.ours.meta.events.register(event, lambda params, **_: params.update(ContentLanguage="fr"))
    pair.ours.upload_fileobj(io.BytesIO(DATA * 9), **pair.names)
    assert pair.bucket.head("k")["ContentLanguage"] == "fr"
    assert fallbacks(pair.ours) == {"handler:before-parameter-build": 1}


def test_a_stubber_sees_boto3s_calls(pair):
    def stubbed(s3):
        with Stubber(s3) as stubber:
            stubber.add_response("head_object", {"ContentLength": 4, "ETag": '"e"'})
            for _ in range(2):
                stubber.add_response("get_object", {"Body": io.BytesIO(b"stub")})
            target = io.BytesIO()
            s3.download_fileobj(**pair.names, Fileobj=target)
            return target.getvalue(), s3.get_object(**pair.names)["Body"].read()

    assert comparable(stubbed(pair.ours)) == comparable(stubbed(pair.boto)) == [b"stub", b"stub"]
    assert pair.ours.stats()["requests"] == 0
