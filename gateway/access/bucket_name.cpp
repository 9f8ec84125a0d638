#include "gateway/access/bucket_name.h"

#include <arpa/inet.h>

namespace crowfly::gateway::access {

bool is_bucket_name(const std::string& name) {
  const auto is_separator = [](char letter) { return letter == '.' || letter == '-'; };
  in_addr address{};
  return name.size() >= 3 && name.size() <= kMaxBucketNameBytes &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == name.npos && !is_separator(name.front()) &&
         !is_separator(name.back()) && name.find("..") == name.npos && name.find(".-") == name.npos &&
         name.find("-.") == name.npos && inet_pton(AF_INET, name.c_str(), &address) != 1;
}

}  // namespace crowfly::gateway::access
