#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "http/error.h"

namespace crowfly::http {

// Takes apart a multipart/form-data body of the shape that S3 takes: fields, then one part named "file", then fields
// that are ignored. It does no I/O, and how the body is split among calls makes no difference. Faults are thrown as
// Error, after which it must not be used.
class FormParser {
 public:
  // Of all that comes before the file's bytes, and again of all that follows them.
  static constexpr size_t kMaxFramingBytes = 20 << 10;

  // Nothing unless the Content-Type is multipart/form-data.
  static std::optional<std::string> boundary_in(std::string_view content_type);

  explicit FormParser(std::string_view boundary);

  // Takes the body's next bytes, and returns the file's next, which are good until the next call. It keeps no more than
  // the framing and one call's input.
  std::string_view feed(std::string_view input);
  // At the body's end. Throws unless that was a whole form, with a file.
  void finish() const;

  bool has_reached_file() const { return filename_.has_value(); }
  size_t bytes_before_file() const { return bytes_before_file_; }

  // These two are complete once it has reached the file. Names are in lower case, and may repeat.
  const Fields& fields() const { return fields_; }
  const std::string& filename() const { return *filename_; }  // Without any folder. It may be empty.

 private:
  enum class State { preamble, head, field, file, epilogue };

  bool step(std::string_view& file_bytes);
  void take_head(std::string_view head);
  std::optional<std::string_view> take_until(std::string_view end);
  void check_framing(size_t bytes) const;
  std::string_view unread() const { return std::string_view(buffer_).substr(read_); }

  std::string delimiter_;
  State state_ = State::preamble;
  std::string buffer_;
  size_t read_ = 0;
  size_t searched_ = 0;  // So many unread bytes do not start what is being looked for.
  size_t framing_bytes_ = 0;
  size_t bytes_before_file_ = 0;
  Fields fields_;
  std::optional<std::string> filename_;
};

}  // namespace crowfly::http
