// A request's target and its signature, of either version, in a header or in the query. The input is a request's head
// with a `$` where its signature goes. That is signed, then edited, and no edit that changes its meaning may pass.

#include <map>

#include "http/auth/steps.h"
#include "platform/text.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace protocol;

constexpr platform::Seconds kNow = std::chrono::sys_days(std::chrono::year(2026) / 12 / 25);
constexpr const char* kTime = "20261225T000000Z";
constexpr const char* kSecret = "secret";

// What a signature vouches for.
struct Meaning {
  std::string method;
  std::string path;
  Fields query;
  std::map<std::string, std::string> headers;
  std::string payload_hash;

  bool operator==(const Meaning&) const = default;
};

struct Verdict {
  std::optional<Meaning> accepted;
  Fields refusal_details;
};

http::Request request_in(Input head) {
  Input first_line(head.until("\n"));
  http::Request request;
  request.method = first_line.until(" ");
  request.target = first_line.rest();
  while (!head.empty()) {
    Input line(head.until("\n"));
    std::string name = platform::lower_case(line.until(":"));
    request.headers.emplace_back(std::move(name), platform::trimmed(line.rest()));
  }
  return request;
}

void check_target(const http::Target& target) {
  require(target.path.starts_with('/') && platform::is_text(target.path), "a path is text that starts with a slash");
  const std::string encoded = sigv4::encode_path(target.path) + '?' + sigv4::canonical_query(target.query);
  const http::Target again = http::Target::parse(encoded);
  require(again.path == target.path && std::ranges::is_permutation(again.query, target.query),
          "a target survives being encoded again");
}

Meaning meaning_of(const http::Request& request, const http::Target& target, const http::Signature& signature) {
  Meaning meaning{request.method, target.path};
  if (!signature.signer) {
    // Version 2 does not escape what it signs of the query and the headers, so it pins down less.
    if (meaning.path.find('/', 1) == meaning.path.npos) meaning.path += '/';
    return meaning;
  }
  meaning.payload_hash = signature.payload_hash;
  meaning.query = target.query;
  std::erase_if(meaning.query, [](const auto& parameter) { return parameter.first == "X-Amz-Signature"; });
  std::ranges::sort(meaning.query);
  for (auto [name, value] : request.headers) {
    if (name != "host" && (!name.starts_with("x-amz-") || name == "x-amz-content-sha256")) continue;
    if (name == "x-amz-security-token" && value.empty()) continue;
    std::erase_if(value, [](char letter) { return letter == ' ' || letter == '\t'; });
    meaning.headers[name] += value + ',';
  }
  return meaning;
}

Verdict judge(std::string_view head, std::string_view bucket_in_host) try {
  const http::Request request = request_in(Input(head));
  const Fenced text(request.target);
  const http::Target target = http::Target::parse(text.view());
  try {
    check_target(target);
  } catch (const Error&) {
    require(false, "a target that was encoded again can be parsed");
  }
  const http::Signature signature = http::authenticate(request, target, bucket_in_host, {"KEY", kSecret}, kNow);
  require(signature.access_key == "KEY", "only a known key is accepted");
  return {meaning_of(request, target, signature)};
} catch (const Error& error) {
  return {.refusal_details = error.details()};
}

// A refusal says what should have been signed. The tests with real clients show that it is right.
std::string signature_for(const Fields& details, bool in_query) {
  if (const auto canonical = find(details, "CanonicalRequest")) {
    static const sigv4::Signer kSigner(kSecret, {"20261225", "us-east-1"});
    return kSigner.sign_request(kTime, *canonical);
  }
  const auto text = find(details, "StringToSign");
  if (!text) return {};
  const std::string signature = http::sign_v2(kSecret, std::string(*text));
  return in_query ? sigv4::encode_component(signature) : signature;
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const std::string_view bucket_in_host = input.take<uint8_t>() % 2 != 0 ? "bucket" : "";
  const auto edit = input.take<Edit>();
  std::string head(input.rest());
  const Verdict unsigned_one = judge(head, bucket_in_host);
  require(!unsigned_one.accepted, "nothing is accepted without the secret");

  const size_t mark = head.find('$');
  const std::string signature = signature_for(unsigned_one.refusal_details, mark < head.find('\n'));
  if (mark == head.npos || signature.empty()) return false;
  const Verdict honest = judge(head.replace(mark, 1, signature), bucket_in_host);
  if (!honest.accepted) return false;
  const Verdict edited = judge(edit.applied_to(head), bucket_in_host);
  require(!edited.accepted || edited.accepted == honest.accepted, "no edit changes what was signed");
  return true;
}

Strings seeds() {
  const std::string scope = "KEY/20261225/us-east-1/s3/aws4_request";
  const std::string v4 = "x-amz-content-sha256:UNSIGNED-PAYLOAD\nauthorization:AWS4-HMAC-SHA256 Credential=" + scope +
                         ", SignedHeaders=date;expect;host;x-amz-date;x-amz-meta-a, Signature=$";
  const std::string date = "date:Fri, 25 Dec 2026 00:00:00 GMT\n";
  const Strings heads{
      "PUT /b/caf%C3%A9%2B?uploadId=a+b&partNumber=1\nhost:h\nx-amz-meta-a:1  2\nx-amz-date:20261225T000000Z\n" + v4,
      "GET http://h/b?acl\nhost:h\n" + date + v4,
      "GET /b/k?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=" + scope +
          "&X-Amz-Date=20261225T000000Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=$\nhost:h",
      std::string("GET /b/k?AWSAccessKeyId=KEY&Expires=1798156900&Signature=$&versionId=1&x-amz-meta-a=1\nhost:h"),
      "PUT /b?retention\ncontent-type:a/b\nx-amz-meta-a:1\n" + date + "authorization:AWS KEY:$"};
  Strings all;
  for (const std::string& head : heads) {
    for (const char virtual_host : {'\0', '\1'}) all.push_back(virtual_host + raw(Edit{.at = 9}) + head);
  }
  return all;
}

Strings dictionary() {
  return {"%2F",
          "%25",
          "%00",
          "%0A",
          "%ED%A0%80",
          "%F4%8F%BF%BF",
          "https://",
          "\nhost:",
          "\nx-amz-",
          "\nexpect:",
          "\nx-amz-date:",
          "\ncontent-md5:",
          "&X-Amz-Content-Sha256=",
          ";x-amz-content-sha256",
          "&response-",
          "604800",
          "18446744073709551615",
          "\nx-amz-content-sha256:STREAMING-AWS4-HMAC-SHA256-PAYLOAD"};
}

}  // namespace crowfly::fuzz
