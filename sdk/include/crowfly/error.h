#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>

namespace crowfly {

// Later releases may add kinds.
enum class ErrorKind {
  service,           // The server refused the request; code() says why.
  network,           // The endpoint could not be reached or trusted, or stopped answering. Nothing was changed.
  outcome_unknown,   // A change was sent and no answer came: it may have happened, or may yet.
  invalid_argument,  // Of the call, or of the Config.
  protocol,          // The server's answer made no sense.
  no_direct_path,    // The call needs the direct path, which is not to be had.
  device,            // A device failed a command, or was lost in the middle of a stream.
  corrupt,           // Bytes did not match their checksum.
  expired,           // A lease ran out: the version being read is gone, or the reservation being written has ended.
  file,              // A local file could not be read or written, or changed while it was read.
  cancelled,         // The request's stop token was triggered.
  gpu,               // The CUDA driver did not load, or failed a call.
};

// What every call of the SDK throws. An exception from one of the caller's callbacks passes through as it is.
class Error : public std::runtime_error {
 public:
  struct Reply {
    std::map<std::string, std::string> headers;  // With names in lower case.
    std::string body;
  };

  Error(ErrorKind kind, const std::string& message, std::string code = {}, int http_status = 0);
  Error(ErrorKind kind, const std::string& message, std::string code, int http_status, Reply reply);
  ~Error() override;
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  ErrorKind kind() const noexcept { return kind_; }
  // S3's code, such as "NoSuchKey". Where the server gave none, the kind's: "OutcomeUnknown", "Corrupt" and so on.
  const std::string& code() const noexcept { return code_; }
  int http_status() const noexcept { return http_status_; }     // 0 if no reply caused it.
  const Reply* reply() const noexcept { return reply_.get(); }  // The server's own words, or null.

 private:
  ErrorKind kind_;
  std::string code_;
  int http_status_;
  std::shared_ptr<const Reply> reply_;
};

}  // namespace crowfly
