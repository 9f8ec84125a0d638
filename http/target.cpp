#include "http/target.h"

#include <algorithm>
#include <boost/url/authority_view.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/pct_string_view.hpp>

#include "http/server.h"
#include "platform/text.h"

namespace crowfly::http {
namespace {

// Piece by piece, because S3 takes characters such as `|` and `[` that a strict URL parser would not.
std::string decode(std::string_view encoded, bool plus_is_space) {
  const auto is_plain = [](unsigned char byte) { return byte > 0 && byte < 0x80 && byte != '%' && byte != '+'; };
  if (std::ranges::all_of(encoded, is_plain)) return std::string(encoded);
  if (const auto valid = boost::urls::make_pct_string_view(encoded)) {
    boost::urls::encoding_opts options;
    options.space_as_plus = plus_is_space;
    if (std::string text = valid->decode(options); platform::is_text(text)) return text;
  }
  throw Error(Code::invalid_uri, "The URL must be percent-encoded UTF-8, without NUL.");
}

}  // namespace

Target Target::parse(std::string_view text) {
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (text.starts_with(scheme)) text.remove_prefix(std::min(text.size(), text.find('/', scheme.size())));
  }
  if (!text.starts_with('/')) throw Error(Code::invalid_uri, "The path must start with a slash.");
  const size_t mark = std::min(text.size(), text.find('?'));
  Target target{text.substr(0, mark), text.substr(std::min(text.size(), mark + 1))};
  target.path = decode(target.raw_path, false);
  const std::vector<std::string_view> parameters = platform::split_list(target.raw_query, '&');
  target.query.reserve(parameters.size());
  for (const std::string_view parameter : parameters) {
    const size_t equals = std::min(parameter.size(), parameter.find('='));
    target.query.emplace_back(decode(parameter.substr(0, equals), true),
                              decode(parameter.substr(std::min(parameter.size(), equals + 1)), true));
  }
  return target;
}

std::optional<std::string> with_query(std::string_view url, const std::string& encoded_query) {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || parsed->encoded_host().empty() ||
      (parsed->scheme_id() != boost::urls::scheme::http && parsed->scheme_id() != boost::urls::scheme::https)) {
    return std::nullopt;
  }
  return std::string(url).insert(std::min(url.size(), url.find('#')),
                                 (parsed->has_query() ? '&' : '?') + encoded_query);
}

Endpoint Endpoint::parse(std::string_view text) {
  const auto authority = boost::urls::parse_authority(text);
  const auto port = authority ? platform::parse_number(std::string(authority->port())) : std::nullopt;
  if (!port || *port > UINT16_MAX || authority->has_userinfo() || authority->host_address().empty()) {
    throw std::invalid_argument('"' + std::string(text) + "\" is not HOST:PORT, such as 127.0.0.1:9000 or [::1]:9000");
  }
  return {authority->host_address(), static_cast<uint16_t>(*port)};
}

std::string Endpoint::text() const {
  return (host.find(':') == host.npos ? host : '[' + host + ']') + ':' + std::to_string(port);
}

}  // namespace crowfly::http
