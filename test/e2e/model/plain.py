"""The model's operations as plain S3 requests, with their answers in the model's form."""

import hashlib
from datetime import UTC, datetime
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from harness.objects import b64, checksum

HEADERS = {
    "if_match": "if-match",
    "if_none_match": "if-none-match",
    "source_if_match": "x-amz-copy-source-if-match",
    "source_if_none_match": "x-amz-copy-source-if-none-match",
    "content_type": "content-type",
    "write_offset": "x-amz-write-offset-bytes",
    "mode": "x-amz-object-lock-mode",
}
MAX_PAGES = 2000


class Refused(Exception):
    """Its arguments are the status, and the code if the reply has one."""


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(text):
    return int(datetime.fromisoformat(text).timestamp()) if text else 0


def element(name, *children, **fields):
    texts = [f"<{field}>{escape(str(value))}</{field}>" for field, value in fields.items() if value is not None]
    return f"<{name}>{''.join([*children, *texts])}</{name}>"


def document(reply):
    root = ElementTree.fromstring(reply.body)
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
    return root


def headers_for(given):
    headers = {header: str(given[name]) for name, header in HEADERS.items() if name in given}
    headers |= {f"x-amz-meta-{name}": value for name, value in given.get("metadata", {}).items()}
    if given.get("tags"):
        headers["x-amz-tagging"] = urlencode(given["tags"])
    if "until" in given:
        headers["x-amz-object-lock-retain-until-date"] = iso(given["until"])
    if given.get("hold"):
        headers["x-amz-object-lock-legal-hold"] = "ON"
    if given.get("bypass"):
        headers["x-amz-bypass-governance-retention"] = "true"
    if "source_key" in given:
        version = f"?versionId={quote(given['source_version'], safe='')}" if "source_version" in given else ""
        headers["x-amz-copy-source"] = quote(f"{given['source_bucket']}/{given['source_key']}") + version
    if "suffix" in given:
        headers["range"] = f"bytes=-{given['suffix']}"
    if "offset" in given:
        last = given["offset"] + given["length"] - 1 if "length" in given else ""
        headers["range"] = f"bytes={given['offset']}-{last}"
    return headers


def query_for(given):
    names = {"version": "versionId", "part": "partNumber", "number": "partNumber", "upload": "uploadId"}
    return {parameter: given[name] for name, parameter in names.items() if name in given}


def describe(headers, size):
    prefix = "x-amz-meta-"
    described = {
        "size": size,
        "etag": headers["etag"],
        "version": headers.get("x-amz-version-id", ""),
        "content_type": headers.get("content-type"),
        "metadata": {name.removeprefix(prefix): value for name, value in headers.items() if name.startswith(prefix)},
        "tag_count": int(headers.get("x-amz-tagging-count", 0)),
        "mode": headers.get("x-amz-object-lock-mode", ""),
        "until": seconds_of(headers.get("x-amz-object-lock-retain-until-date")),
        "hold": headers.get("x-amz-object-lock-legal-hold") == "ON",
    }
    return described | {"parts": int(headers.get("x-amz-mp-parts-count", 0))}


def versions_in(reply):
    headers = {"version": "x-amz-version-id", "source_version": "x-amz-copy-source-version-id"}
    return {name: reply.headers.get(header, "") for name, header in headers.items()}


class Plain:
    def __init__(self, gateway):
        self.gateway = gateway

    def run(self, operation, given):
        try:
            return getattr(self, operation)(**given)
        except Refused as refused:
            return dict(zip(["status", "code"], refused.args, strict=True))

    def _send(self, method, given, statuses=(200,), query=None, headers=None, body=b""):
        path = f"/{given['bucket']}/{given['key']}" if "key" in given else f"/{given['bucket']}"
        headers = headers_for(given) | (headers or {})
        if isinstance(body, str):
            body = body.encode()
        if body or "mode" in given or "hold" in given:
            headers["content-md5"] = b64(hashlib.md5(body).digest())
        reply = self.gateway.request(method, path, query=query_for(given) | (query or {}), headers=headers, body=body)
        if reply.status not in statuses:
            raise Refused(*reply.error)
        return reply

    def _set(self, subresource, given, body):
        self._send("PUT", given, query={subresource: ""}, body=body)
        return {}

    def _ask(self, subresource, given):
        return document(self._send("GET", given, query={subresource: ""}))

    def create_bucket(self, lock=False, **given):
        self._send("PUT", given, headers={"x-amz-bucket-object-lock-enabled": "true"} if lock else {})
        return {}

    def set_versioning(self, status, **given):
        return self._set("versioning", given, element("VersioningConfiguration", Status=status))

    def set_default_retention(self, mode="", **given):
        rule = element("Rule", element("DefaultRetention", Mode=mode, Days=1)) if mode else ""
        return self._set("object-lock", given, element("ObjectLockConfiguration", rule, ObjectLockEnabled="Enabled"))

    def put(self, data, **given):
        reply = self._send("PUT", given, body=data)
        return {"etag": reply.headers["etag"]} | versions_in(reply)

    append = put

    def rename(self, source_key, source_if_match=None, source_if_none_match=None, **given):
        source = {"": quote(f"/{given['bucket']}/{source_key}")}
        source |= {"-if-match": source_if_match, "-if-none-match": source_if_none_match}
        headers = {f"x-amz-rename-source{name}": value for name, value in source.items()}
        reply = self._send("PUT", given, query={"renameObject": ""}, headers=headers)
        return {"etag": reply.headers["etag"]} | versions_in(reply)

    def head(self, **given):
        reply = self._send("HEAD", given)
        return describe(reply.headers, int(reply.headers["content-length"]))

    def get(self, **given):
        is_ranged = "offset" in given or "suffix" in given
        reply = self._send("GET", given, (206,) if is_ranged else (200, 206) if "part" in given else (200,))
        size = reply.headers["content-range"].partition("/")[2] if reply.status == 206 else len(reply.body)
        return describe(reply.headers, int(size)) | {"data": reply.body}

    def copy(self, **given):
        directives = {"metadata": "x-amz-metadata-directive", "tags": "x-amz-tagging-directive"}
        reply = self._send("PUT", given, headers={directives[name]: "REPLACE" for name in directives if name in given})
        return {"etag": reply.text("ETag")} | versions_in(reply)

    def delete(self, **given):
        reply = self._send("DELETE", given, (204,))
        return {"marker": reply.headers.get("x-amz-delete-marker") == "true"} | versions_in(reply)

    def delete_many(self, objects, **given):
        entries = [element("Object", Key=o["key"], VersionId=o.get("version"), ETag=o.get("if_match")) for o in objects]
        result = document(self._send("POST", given, query={"delete": ""}, body=element("Delete", *entries)))
        outcomes = {entry.findtext("Key"): {"code": entry.findtext("Code")} for entry in result.iterfind("Error")}
        for entry in result.iterfind("Deleted"):
            version = entry.findtext("VersionId") or entry.findtext("DeleteMarkerVersionId", "")
            outcomes[entry.findtext("Key")] = {"version": version, "marker": entry.findtext("DeleteMarker") == "true"}
        return {"outcomes": outcomes}

    def create_upload(self, **given):
        """Of the kind that the SDK makes, so that either path can add to either's."""
        headers = {"x-amz-checksum-algorithm": "CRC32C", "x-amz-checksum-type": "FULL_OBJECT"}
        return {"upload": self._send("POST", given, query={"uploads": ""}, headers=headers).text("UploadId")}

    def put_part(self, data, **given):
        reply = self._send("PUT", given, headers={"x-amz-checksum-crc32c": checksum("CRC32C", data)}, body=data)
        return {"etag": reply.headers["etag"]}

    def copy_part(self, span=None, **given):
        reply = self._send("PUT", given, headers={"x-amz-copy-source-range": span and f"bytes={span[0]}-{span[1]}"})
        return {"etag": reply.text("ETag")} | versions_in(reply)

    def complete(self, parts, **given):
        entries = [element("Part", PartNumber=number, ETag=etag) for number, etag in parts]
        reply = self._send("POST", given, body=element("CompleteMultipartUpload", *entries))
        return {"etag": reply.text("ETag")} | versions_in(reply)

    def abort(self, **given):
        self._send("DELETE", given, (204,))
        return {}

    def get_tags(self, **given):
        return {"tags": {tag.findtext("Key"): tag.findtext("Value") for tag in self._ask("tagging", given).iter("Tag")}}

    def put_tags(self, tags, **given):
        entries = [element("Tag", Key=key, Value=value) for key, value in tags.items()]
        return self._set("tagging", given, element("Tagging", element("TagSet", *entries)))

    def delete_tags(self, **given):
        self._send("DELETE", given, (204,), {"tagging": ""})
        return {}

    def get_retention(self, **given):
        retention = self._ask("retention", given)
        return {"mode": retention.findtext("Mode"), "until": seconds_of(retention.findtext("RetainUntilDate"))}

    def put_retention(self, mode=None, until=None, **given):
        return self._set("retention", given, element("Retention", Mode=mode, RetainUntilDate=until and iso(until)))

    def get_hold(self, **given):
        return {"hold": self._ask("legal-hold", given).findtext("Status") == "ON"}

    def put_hold(self, hold=False, **given):
        return self._set("legal-hold", given, element("LegalHold", Status="ON" if hold else "OFF"))

    def _list(self, given, start, go_on, **fixed):
        """`go_on` gives the parameters of the next page, from a page's document and its last key."""
        fixed |= {name: given[name] for name in ("prefix", "delimiter") if name in given}
        fixed |= {"encoding-type": "url", "max-keys": given["page"]}
        pages, query = [], start
        while len(pages) < MAX_PAGES:
            parameters = fixed | {name: value for name, value in query.items() if value}
            page = document(self._send("GET", {"bucket": given["bucket"]}, query=parameters))
            entries = [listed(node) for node in page if node.tag in ("Contents", "Version", "DeleteMarker")]
            prefixes = [unquote_plus(node.text) for node in page.iterfind("CommonPrefixes/Prefix")]
            pages.append({"entries": entries, "prefixes": prefixes})
            if page.findtext("IsTruncated") != "true":
                break
            query = go_on(page, entries[-1][0] if entries else "")
        return {"pages": pages}

    def list_v1(self, after="", **given):
        def go_on(page, last_key):
            return {"marker": unquote_plus(page.findtext("NextMarker")) if "delimiter" in given else last_key}

        return self._list(given, {"marker": after}, go_on)

    def list_v2(self, after="", **given):
        def go_on(page, _):
            return {"continuation-token": page.findtext("NextContinuationToken")}

        return self._list(given, {"start-after": after}, go_on, **{"list-type": 2})

    def list_versions(self, after="", after_version="", **given):
        def go_on(page, _):
            key = unquote_plus(page.findtext("NextKeyMarker"))
            return {"key-marker": key, "version-id-marker": page.findtext("NextVersionIdMarker")}

        return self._list(given, {"key-marker": after, "version-id-marker": after_version}, go_on, versions="")


def listed(node):
    entry = [unquote_plus(node.findtext("Key")), int(node.findtext("Size", 0)), node.findtext("ETag", "")]
    if node.tag == "Contents":
        return entry
    return [*entry, node.findtext("VersionId"), node.findtext("IsLatest") == "true", node.tag == "DeleteMarker"]
