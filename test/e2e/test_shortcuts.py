"""What the gateway answers from memory is what the catalog and the device would have said."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes


def forget_pages(path, offset=0):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), offset, 0, os.POSIX_FADV_DONTNEED)


def test_what_the_kernel_has_not_cached_is_read_from_the_disk(start_gateway):
    gateway = start_gateway()
    bucket = Bucket(gateway)
    objects = {f"{number:0500}": random_bytes(KIB, number) for number in range(50)}
    objects["large"] = random_bytes(9 * MIB + 1)
    for key, data in objects.items():
        bucket.put(key, data)
    gateway.restart()
    bucket.put("another", b"opens the device")
    for turn, (key, data) in enumerate(objects.items()):
        if turn % 5 == 0:
            for path in gateway.data.glob("catalog.db*"):
                forget_pages(path)
            forget_pages(gateway.device_file)
        assert_same(bucket.request("GET", key).body, data)
        assert bucket.request("GET", key + "x").error == (404, "NoSuchKey")
    forget_pages(gateway.device_file, 6 * MIB)
    assert_same(bucket.request("GET", "large").body, objects["large"])


def test_a_key_that_is_read_again_and_again_shows_each_change_at_once(gateway):
    bucket = Bucket(gateway)
    bucket.put("key", b"0")
    ended = False

    def read_on():
        while not ended:
            bucket.request("GET", "key")

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read_on) for _ in range(2)]
        try:
            for number in range(1, 40):
                data = str(number).encode() * 3
                assert bucket.request("PUT", "key", body=data).status == 200
                for _ in range(3):
                    assert bucket.request("GET", "key").body == data
                for last in (0, 0, 0, 1):
                    assert bucket.request("GET", "key", headers={"range": f"bytes=0-{last}"}).body == data[: last + 1]
            assert bucket.request("DELETE", "key").status == 204
            assert bucket.request("GET", "key").status == 404
        finally:
            ended = True
        for reader in readers:
            reader.result()


def test_the_next_page_of_a_listing_is_as_asked_for_and_as_things_are_now(start_gateway):
    bucket = Bucket(start_gateway())
    keys = [f"{number:04} x" for number in range(510)]
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda key: bucket.request("PUT", key).status, keys)) == {200}

    def second_page(meanwhile=lambda: None, **asked):
        for _ in range(2):  # The first shows the gateway that nothing is being committed.
            token = bucket.list_objects_v2(MaxKeys=500)["NextContinuationToken"]
        meanwhile()
        return bucket.list_objects_v2(**{"MaxKeys": 500, "ContinuationToken": token} | asked).get("Contents", [])

    def keys_in(page):
        return [entry["Key"] for entry in page]

    assert keys_in(second_page()) == keys[500:]
    assert keys_in(second_page(MaxKeys=3)) == keys[500:503]
    assert keys_in(second_page(Prefix="0509")) == keys[509:]
    assert second_page(Delimiter=" ") == []
    assert "Owner" in second_page(FetchOwner=True)[0]
    assert keys_in(second_page(lambda: bucket.put("new", b""))) == [*keys[500:], "new"]
    assert keys_in(second_page(lambda: bucket.delete_object(Key=keys[500]))) == [*keys[501:], "new"]
