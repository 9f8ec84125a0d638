#pragma once

// What a host can tell of a target from its Identify Controller and SMART pages.

#include <string>
#include <string_view>

#include "sdk/fabric/nvme/wire.h"

namespace crowfly::fabric::nvme {

inline constexpr std::string_view kSoftwareTargetModel = "Crowfly software target";

// For Controller::head, in the form that docs/reference/protocol.md gives.
std::string head_of(const nvme_id_ctrl& controller, const std::string& ip_address);

// For Health::is_anonymous.
bool is_anonymous(const nvme_id_ctrl& controller);

// For Health::flush_risk.
std::string flush_risk_of(const nvme_id_ctrl& controller);

// False for the page of a target that makes one up: SPDK's is all zeroes, and Linux's has only counts of commands.
bool describes_a_drive(const nvme_smart_log& page);

}  // namespace crowfly::fabric::nvme
