#pragma once

// Keeps devices that were forgotten out of a start, though the settings still lead to them.

#include "gateway/catalog/records.h"
#include "gateway/cluster/device_scan.h"
#include "layout/label.h"

namespace crowfly::gateway {

// Whether a start leaves this file alone, without locking or reading it.
bool is_forgotten_file(const FormerDevices& former, const fabric::Address& address, bool overwrite_devices);

bool has_forgotten_label(const ClusterRecord& cluster, const FormerDevices& former,
                         const std::optional<layout::Label>& label);

// Takes out of options.targets each path that no device has now, and that shows a forgotten device's label, or was a
// forgotten device's and shows no other's, or was an abandoned device's and is down. It blocks.
void pass_over_forgotten(const ClusterRecord& cluster, const FormerDevices& former, DeviceScanOptions& options);

}  // namespace crowfly::gateway
