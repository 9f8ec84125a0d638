#include "crowfly/error.h"

namespace crowfly {
namespace {

const char* code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::service:
      return "ServiceError";
    case ErrorKind::network:
      return "NetworkError";
    case ErrorKind::outcome_unknown:
      return "OutcomeUnknown";
    case ErrorKind::invalid_argument:
      return "InvalidArgument";
    case ErrorKind::protocol:
      return "ProtocolError";
    case ErrorKind::no_direct_path:
      return "NoDirectPath";
    case ErrorKind::device:
      return "DeviceError";
    case ErrorKind::corrupt:
      return "Corrupt";
    case ErrorKind::expired:
      return "Expired";
    case ErrorKind::file:
      return "FileError";
    case ErrorKind::cancelled:
      return "Cancelled";
  }
  return "Error";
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
