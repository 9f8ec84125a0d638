#pragma once

// Which catalog a gateway's settings lead to. The calls block, and throw std::runtime_error.

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/targets.h"
#include "gateway/recovery/restore.h"
#include "gateway/settings.h"

namespace crowfly::gateway {

// Having restored it, if the settings ask for that.
std::unique_ptr<Catalog> open_catalog(const Settings& settings, const std::filesystem::path& scratch,
                                      const Targets& targets, const fabric::ConnectOptions& connect);

// So that the data folder's old catalog is not served from by mistake.
void note_catalog_moved(const Settings& settings, const std::string& database);

// What the other gateways know this one by. Containers may share a host name and a path, but then seldom a port too.
std::string gateway_name(const Settings& settings, const std::string& url);

}  // namespace crowfly::gateway
