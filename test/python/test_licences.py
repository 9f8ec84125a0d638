"""The wheel carries other people's code, so it must carry their licences."""

import json
import zipfile

from harness.installs import built_wheel, run


def test_the_wheel_has_the_licence_of_each_library_that_is_bundled_or_compiled_in():
    with zipfile.ZipFile(built_wheel()) as wheel:
        texts = {name.partition(".dist-info/")[2]: wheel.read(name) for name in wheel.namelist() if "-info/" in name}
    components = json.loads(texts["sboms/auditwheel.cdx.json"])["components"]
    bundled = [component["name"] for component in components if component["purl"].startswith("pkg:deb/")]
    assert bundled
    for package in [*bundled, "libssl-dev", "nlohmann-json3-dev", "libnvme-dev", "libibverbs-dev"]:
        library = run("dpkg-query", "--show", "--showformat=${source:Package}", package)
        assert b"opyright" in texts[f"licenses/{library}/copyright"]
    assert b"TERMS AND CONDITIONS" in texts["licenses/openssl/Apache-2.0"]
    assert b"Redistribution and use" in texts["licenses/nanobind/LICENSE"]
