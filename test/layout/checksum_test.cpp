#include "layout/checksum.h"

#include <boost/crc.hpp>

#include "layout/crc.h"
#include "platform/text.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

using namespace crowfly;
using layout::Algorithm;

TEST_CASE("each algorithm gives its published check value") {
  const auto hex = [](Algorithm algorithm, std::string_view text) {
    return platform::to_hex(layout::checksum(algorithm, platform::bytes_of(text)).digest);
  };
  CHECK(hex(Algorithm::crc32, "123456789") == "cbf43926");
  CHECK(hex(Algorithm::crc32c, "123456789") == "e3069283");
  CHECK(hex(Algorithm::crc64nvme, "123456789") == "ae8b14860a799888");
  CHECK(hex(Algorithm::md5, "abc") == "900150983cd24fb0d6963f7d28e17f72");
  CHECK(hex(Algorithm::sha1, "abc") == "a9993e364706816aba3e25717850c26c9cd0d89d");
  CHECK(hex(Algorithm::sha256, "abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_CASE("CRC64NVME equals a bitwise one at every length and alignment") {
  const auto bytes = test::random_bytes(700, 1);
  for (size_t length = 0; length <= 600; ++length) {
    const auto some = std::span(bytes).subspan(length % 17, length);
    boost::crc_basic<64> reference(0xAD93D23594C93659, ~uint64_t{0}, ~uint64_t{0}, true, true);
    reference.process_bytes(some.data(), some.size());
    REQUIRE(layout::crc64nvme(some) == reference.checksum());
  }
}

TEST_CASE("a CRC is the same whole, streamed, or joined from its parts") {
  const Algorithm algorithm = GENERATE(Algorithm::crc32, Algorithm::crc32c, Algorithm::crc64nvme);
  std::mt19937_64 random(2);
  for (int round = 0; round < 100; ++round) {
    const auto bytes = test::random_bytes(random() % 200'000, random());
    const auto first = std::span(bytes).first(random() % (bytes.size() + 1));
    const auto second = std::span(bytes).subspan(first.size());
    layout::Hasher streamed(algorithm);
    streamed.update(first);
    streamed.update(second);
    const layout::Checksum whole = checksum(algorithm, bytes);
    REQUIRE(streamed.finish() == whole);
    REQUIRE(join(checksum(algorithm, first), checksum(algorithm, second), second.size()) == whole);
  }
}

TEST_CASE("only canonical base64 is taken") {
  CHECK(platform::from_base64("") == "");
  CHECK(platform::from_base64("YQ==") == "a");
  CHECK(platform::from_base64("YWI=") == "ab");
  for (const char* text : {"YQ", "YQ=", "YR==", " YQ==", "YQ==\n", "Y=Q=", "====", "=", "Y!=="}) {
    CAPTURE(text);
    CHECK(!platform::from_base64(text));
  }
}
