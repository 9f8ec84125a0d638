#include "gateway/catalog/db/postgres/url.h"

#include <libpq-fe.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

namespace crowfly::gateway::sql {
namespace {

// It quotes nothing of the URL, as libpq's own complaint would.
[[noreturn]] void refuse() {
  throw std::runtime_error(
      "a database's URL is postgresql://USER@HOST:PORT/DATABASE, with only libpq's parameters after any ?, and with "
      "any @, /, & or % in a password or another value percent-encoded");
}

// libpq ends the user and password at the first @ or /, wherever its writer meant them to end.
bool has_doubtful_user(std::string_view url) {
  const std::string_view rest = url.substr(url.find("://") + 3);
  const size_t at = rest.find('@');
  if (at == std::string_view::npos) return false;
  const std::string_view user_and_password = rest.substr(0, at);
  return at != rest.rfind('@') || rest.find('/') < at || boost::algorithm::icontains(user_and_password, "password=") ||
         boost::algorithm::icontains(rest.substr(0, std::min(at, rest.find(':'))), "%3A");
}

// All but the secret ones.
std::map<std::string, std::string> parameters_in(const std::string& url) {
  const bool has_scheme = url.starts_with("postgresql://") || url.starts_with("postgres://");
  if (!has_scheme || url.find('\0') != std::string::npos || has_doubtful_user(url)) refuse();
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(PQconninfoParse(url.c_str(), nullptr),
                                                                               PQconninfoFree);
  if (!options) refuse();
  std::map<std::string, std::string> given;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr || *option->dispchar == '*') continue;
    const std::string& value = given[option->keyword] = option->val;
    if (boost::algorithm::icontains(value, "password=") || value.find("://") != std::string::npos) refuse();
  }
  return given;
}

}  // namespace

std::string describe_database(const std::string& url) {
  std::map<std::string, std::string> given = parameters_in(url);
  if (given["port"].find_first_not_of("0123456789,") != std::string::npos) refuse();
  // libpq gives the hosts and the ports as two lists. One port stands for all.
  std::vector<std::string> hosts;
  std::vector<std::string> ports;
  boost::algorithm::split(hosts, given["host"], boost::algorithm::is_any_of(","));
  boost::algorithm::split(ports, given["port"], boost::algorithm::is_any_of(","));
  for (size_t i = 0; i < hosts.size(); ++i) {
    // Only the name of a socket may have one.
    if (hosts[i].find('@', 1) != std::string::npos && !hosts[i].starts_with('/')) refuse();
    const std::string& port = ports[std::min(i, ports.size() - 1)];
    if (hosts[i].find(':') != std::string::npos) hosts[i] = '[' + hosts[i] + ']';
    if (!port.empty()) hosts[i] += ':' + port;
  }
  return "postgresql://" + boost::algorithm::join(hosts, ",") + '/' + given["dbname"];
}

}  // namespace crowfly::gateway::sql
