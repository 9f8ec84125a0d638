#include "gateway/api/errors.h"

#include "gateway/api/call.h"
#include "sdk/engine/error.h"

namespace crowfly::gateway::api {
namespace {

Code code_of(engine::Fault fault) {
  switch (fault) {
    case engine::Fault::unreachable:
    case engine::Fault::wrong_device:
    case engine::Fault::cancelled:
      return Code::service_unavailable;
    case engine::Fault::no_space:
      return Code::insufficient_storage;
    default:
      return Code::internal_error;
  }
}

}  // namespace

Error to_error(const std::exception_ptr& exception) try {
  std::rethrow_exception(exception);
} catch (const FoundDeleteMarker& found) {
  Fields headers{{"x-amz-delete-marker", "true"}, {"x-amz-version-id", to_text(found.version)}};
  if (found.code() == Code::method_not_allowed) {
    headers.emplace_back("Allow", "DELETE");
    headers.emplace_back("Last-Modified", platform::http_date(seconds_of(found.modified_at)));
  }
  return Error(found.code(), found.what(), found.details()).with_headers(std::move(headers));
} catch (const Error& error) {
  return error;
} catch (const engine::Error& error) {
  return {code_of(error.fault()), error.what()};
} catch (const std::exception& error) {
  return {Code::internal_error, error.what()};
}

}  // namespace crowfly::gateway::api
