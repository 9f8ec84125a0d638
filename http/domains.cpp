#include "http/domains.h"

#include <algorithm>
#include <stdexcept>

#include "platform/text.h"

namespace crowfly::http {
namespace {

constexpr size_t kMaxNameBytes = 253;

std::string canonical(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  return platform::lower_case(name);
}

}  // namespace

std::string parse_domain(std::string_view text) {
  std::string name = canonical(text);
  if (name.size() > kMaxNameBytes || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") != name.npos ||
      ('.' + name + '.').find("..") != name.npos || platform::parse_number(name.substr(name.rfind('.') + 1))) {
    throw std::invalid_argument("give a host name such as s3.example.com: no address, scheme, port or wildcard");
  }
  return name;
}

std::string subdomain_in(std::string_view host, const std::vector<std::string>& domains) {
  if (domains.empty()) return {};
  const std::string name = canonical(host.substr(0, host.find(':')));
  for (size_t start = 0; start < name.size(); start = std::min(name.size(), name.find('.', start)) + 1) {
    if (std::ranges::count(domains, std::string_view(name).substr(start)) > 0) {
      return start == 0 ? "" : name.substr(0, start - 1);
    }
  }
  return {};
}

}  // namespace crowfly::http
