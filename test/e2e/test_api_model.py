"""The route table against botocore's model of S3, at the version that s3-model.txt names."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.loaders import Loader
from botocore.model import ServiceModel

from harness.clients import CACHE
from harness.routes import route_table

# Older names for the same requests.
ALIASES = {
    f"{verb}Bucket{name}": f"{verb}Bucket{name}Configuration"
    for verb in ("Get", "Put")
    for name in ("Lifecycle", "Notification")
}
NOT_SENT_TO_S3 = {"WriteGetObjectResponse"}  # It goes to Object Lambda's own host.
HTTP_HEADERS = {
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-length",
    "content-md5",
    "content-type",
    "expires",
}
IGNORED = {
    "x-amz-bucket-object-lock-token": "AWS no longer needs it",
    "x-amz-mfa": "No bucket can have MFA delete",
    "x-amz-object-annotation-directive": "No object has annotations",
    "x-amz-optional-object-attributes": "No object is being restored",
    "x-amz-request-payer": "No bucket has Requester Pays",
    "x-amz-server-side-encryption-bucket-key-enabled": "It matters only to a key management service",
    "x-amz-skip-destination-validation": "Notifications can have no destination",
}
# With a value that asks for something.
REFUSED = {
    "x-amz-bucket-namespace",
    "x-amz-confirm-remove-self-bucket-access",
    "x-amz-if-match-initiated-time",
    "x-amz-if-match-last-modified-time",
    "x-amz-if-match-size",
    "x-amz-object-lock-event-hold",
    "x-amz-object-lock-event-hold-duration-days",
    "x-amz-object-lock-event-hold-duration-years",
    "x-amz-server-side-encryption-context",
    "x-amz-website-redirect-location",
}


def members(operation, *locations):
    shapes = operation.input_shape.members if operation.input_shape else {}
    return {
        shape.serialization.get("name", name): name
        for name, shape in shapes.items()
        if shape.serialization.get("location") in locations
    }


def headers_of(operation):
    return {name.lower() for name in members(operation, "header", "headers")} - HTTP_HEADERS


@pytest.fixture(scope="module")
def operations():
    (data,) = CACHE.glob("s3-model/lib/python*/site-packages/botocore/data")
    model = ServiceModel(Loader([data], include_default_search_paths=False).load_service_model("s3", "service-2"))
    return [model.operation_model(name) for name in model.operation_names if name not in NOT_SENT_TO_S3]


@pytest.fixture(scope="module")
def routes(operations):
    """Each operation, with its route."""
    table = {route.name: route for route in route_table(*set().union(*map(headers_of, operations)))}
    names = {operation.name: ALIASES.get(operation.name, operation.name) for operation in operations}
    assert set(names.values()) - table.keys() == set()
    return [(operation, table[names[operation.name]]) for operation in operations]


def test_each_parameter_of_an_operation_that_is_built_is_honoured(routes):
    for operation, route in routes:
        for name in members(operation, "querystring") if route.is_built else []:
            stem = "response-*" if name.startswith("response-") else name
            assert stem in [route.selector, *route.parameters], (operation.name, name)


def test_each_header_is_honoured_or_is_ignored_or_refused_on_purpose(routes):
    for operation, route in routes:
        for name in headers_of(operation) if route.is_built else []:
            expected = "ignored" if name in IGNORED else "refused" if name in REFUSED else "honoured"
            assert route.headers[name] == expected, (operation.name, name)


def test_each_operation_reaches_its_own_route_and_what_is_refused_gets_501(start_gateway, routes):
    gateway = start_gateway()
    for operation, route in routes:
        address = urlsplit(operation.http["requestUri"])
        path = address.path.replace("{Bucket}", "bucket").replace("{Key+}", "key")
        query = dict(parse_qsl(address.query, keep_blank_values=True))
        required = operation.input_shape.required_members
        query |= {name: "1" for name, member in members(operation, "querystring").items() if member in required}
        query |= {"max-directory-buckets": "1"} if operation.name == "ListDirectoryBuckets" else {}
        headers = {"x-amz-copy-source": "bucket/key"} if "Copy" in operation.name else {}

        def send(more, operation=operation, path=path, query=query, headers=headers):
            gateway.request("PUT", "/bucket")
            return gateway.request(operation.http["method"], path, query=query, headers=headers | more)

        assert (send({}).status == 501) != route.is_built, operation.name
        for name in headers_of(operation) & REFUSED if route.is_built else []:
            assert send({name: "1"}).texts("Header") == [name], operation.name
    counted = gateway.scrape()
    assert [route.name for _, route in routes if f'operation="{route.name}"' not in counted] == []
