"""The model's three listings. Each gives all of its pages."""


def paged(entries, prefix, delimiter, after, page):
    """`entries` are lists that start with a key, in order, from where the listing starts."""
    results = []
    for entry in entries:
        if not entry[0].startswith(prefix):
            continue
        rest = entry[0][len(prefix) :]
        if not delimiter or delimiter not in rest:
            results.append(entry)
            continue
        common = prefix + rest.partition(delimiter)[0] + delimiter
        if common not in results and common.encode() > after.encode():
            results.append(common)
    pages = [results[start : start + page] for start in range(0, len(results), page)] or [[]]
    return [
        {
            "entries": [result for result in results if isinstance(result, list)],
            "prefixes": [result for result in results if isinstance(result, str)],
        }
        for results in pages
    ]


def objects(bucket, prefix, delimiter, after, page):
    current = [(key, bucket.current(key)) for key, _ in bucket.in_order() if key.encode() > after.encode()]
    return paged(
        [[key, len(found.data), found.etag] for key, found in current if found], prefix, delimiter, after, page
    )


def versions(bucket, prefix, delimiter, after, after_version, page):
    entries = []
    for key, stack in bucket.in_order():
        start = 0 if key.encode() > after.encode() else len(stack)
        if key == after and after_version:
            start = stack.index(bucket.find(key, after_version)) + 1
        entries += [[key, len(v.data), v.etag, v.id, v is stack[0], v.marker] for v in stack[start:]]
    return paged(entries, prefix, delimiter, after, page)
