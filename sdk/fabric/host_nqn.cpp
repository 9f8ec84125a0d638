#include "sdk/fabric/host_nqn.h"

#include <fstream>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

std::string host_nqn_for(const std::string& setting) {
  if (setting != "node") return setting;
  std::string text;
  std::ifstream("/etc/nvme/hostnqn") >> text;
  const size_t start = text.find("nqn.");  // After any byte-order mark.
  if (start == std::string::npos) {
    throw Error(
        "this node has no host NQN that can be read; as root, run: mkdir -p /etc/nvme && nvme gen-hostnqn > "
        "/etc/nvme/hostnqn");
  }
  check_nqn(text.substr(start));
  return text.substr(start);
}

}  // namespace crowfly::fabric
