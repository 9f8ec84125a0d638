#include "crowfly/error.h"

#include <array>

namespace crowfly {
namespace {

const char* code_of(ErrorKind kind) {
  constexpr std::array kCodes{"ServiceError",  "NetworkError", "OutcomeUnknown", "InvalidArgument",
                              "ProtocolError", "NoDirectPath", "DeviceError",    "Corrupt",
                              "Expired",       "FileError",    "Cancelled",      "GpuError"};
  static_assert(kCodes.size() == static_cast<size_t>(ErrorKind::gpu) + 1);
  return kCodes.at(static_cast<size_t>(kind));
}

}  // namespace

Error::Error(ErrorKind kind, const std::string& message, std::string code, int http_status)
    : std::runtime_error(message),
      kind_(kind),
      code_(code.empty() ? code_of(kind) : std::move(code)),
      http_status_(http_status) {}

Error::Error(ErrorKind kind, const std::string& message, std::string code, int http_status, Reply reply)
    : Error(kind, message, std::move(code), http_status) {
  reply_ = std::make_shared<Reply>(std::move(reply));
}

Error::~Error() = default;

}  // namespace crowfly
