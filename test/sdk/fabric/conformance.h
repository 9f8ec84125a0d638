#pragma once

#include <filesystem>

#include "sdk/fabric/address.h"

namespace crowfly::test {

// What every Queue must do, as sections of the calling test case. It overwrites the namespace, which has at least
// 32 MiB and lies in the file or device `backing`.
void check_conformance(const fabric::Address& address, const std::filesystem::path& backing, uint32_t block_bytes,
                       int random_commands);

}  // namespace crowfly::test
