#pragma once

#include <string>
#include <vector>

#include "crowfly/reports.h"

namespace crowfly::cli {

// What an operator should see to, worst first. Empty if the cluster is well.
std::vector<std::string> concerns(const ClusterStatus& status);

std::string space_text(const ClusterStatus& status);

}  // namespace crowfly::cli
