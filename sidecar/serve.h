#pragma once

#include "daemon/process.h"
#include "sidecar/settings.h"

namespace crowfly::sidecar {

// Starts each part that the settings ask for, waits for a signal, and stops them in reverse.
void serve(const Settings& settings, const daemon::Process& process);

}  // namespace crowfly::sidecar
