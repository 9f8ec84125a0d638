#include "protocol/sigv4.h"

#include "test/support/catch.h"

using namespace crowfly::sigv4;

TEST_CASE("the GET in Amazon S3's signing examples gets its documented signature") {
  const Signer signer("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", {"20130524", "us-east-1"});
  const Request request{"GET",
                        "/test.txt",
                        "",
                        {{"host", "examplebucket.s3.amazonaws.com"},
                         {"range", "bytes=0-9"},
                         {"x-amz-content-sha256", std::string(kEmptyPayload)},
                         {"x-amz-date", "20130524T000000Z"}},
                        kEmptyPayload};
  CHECK(signer.sign_request("20130524T000000Z", canonical_request(request)) ==
        "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

TEST_CASE("paths are encoded once and never normalised") {
  CHECK(encode_path("/b//a/../c d+%41é~*") == "/b//a/../c%20d%2B%2541%C3%A9~%2A");
}

TEST_CASE("a query is sorted after it is encoded") {
  CHECK(canonical_query({{"b", "x/y"}, {"a-", ""}, {"a", "2"}, {"a", "1"}, {"é", ""}}) ==
        "%C3%A9=&a=1&a=2&a-=&b=x%2Fy");
}

TEST_CASE("headers are trimmed, and repeated ones joined") {
  const Request request{"PUT", "/", "", {{"a", "  x \t y "}, {"a", "z"}, {"b", ""}}, kUnsignedPayload};
  CHECK(canonical_request(request) == "PUT\n/\n\na:x y,z\nb:\n\na;b\nUNSIGNED-PAYLOAD");
}
