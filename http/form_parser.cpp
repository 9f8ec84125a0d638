#include "http/form_parser.h"

#include <algorithm>
#include <cstring>

#include "platform/text.h"

namespace crowfly::http {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kMaxBoundaryBytes = 70;  // RFC 2046.

Error malformed_form(const std::string& cause) {
  return {Code::malformed_post_request,
          "The body of your POST request is not well-formed multipart/form-data: " + cause + "."};
}

Error not_one_file() {
  return {Code::invalid_argument, "POST requires exactly one file upload per request.", {{"ArgumentName", "file"}}};
}

size_t search(std::string_view text, std::string_view wanted) {
  const void* found = memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : text.npos;
}

// Removes and returns what comes before any of `ends`.
std::string_view take_token(std::string_view& text, std::string_view ends) {
  const std::string_view token = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(token.size());
  return platform::trimmed(token);
}

// Some browsers send a Windows path as it is, so a backslash escapes only a quote or another backslash.
std::string take_quoted(std::string_view& text) {
  std::string value;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '"') {
      text.remove_prefix(at + 1);
      return value;
    }
    if (text.substr(at, 2) == "\\\"" || text.substr(at, 2) == "\\\\") ++at;
    value += text[at];
  }
  throw malformed_form("a quotation is not closed");
}

// Of a header such as `form-data; name="key"`. Nothing unless it is of that type.
std::optional<Fields> parameters_of(std::string_view header, std::string_view type) {
  if (platform::lower_case(take_token(header, ";")) != type) return std::nullopt;
  Fields parameters;
  while (!header.empty()) {
    header.remove_prefix(1);
    std::string name = platform::lower_case(take_token(header, "=;"));
    if (!header.starts_with('=')) continue;
    header = platform::trimmed(header.substr(1));
    std::string value = header.starts_with('"') ? take_quoted(header) : std::string(take_token(header, ";"));
    if (!take_token(header, ";").empty()) throw malformed_form("text follows a quotation");
    parameters.emplace_back(std::move(name), std::move(value));
  }
  return parameters;
}

// The head starts with the rest of the boundary's line.
Fields disposition_in(std::string_view head) {
  std::optional<Fields> disposition;
  for (bool is_first = true; !head.empty(); is_first = false) {
    std::string_view line = head.substr(0, head.find(kLineEnd));
    head.remove_prefix(std::min(head.size(), line.size() + kLineEnd.size()));
    if (is_first && !platform::trimmed(line).empty()) throw malformed_form("a part holds the boundary");
    if (platform::lower_case(take_token(line, ":")) == "content-disposition" && !line.empty()) {
      disposition = parameters_of(line.substr(1), "form-data");
    }
  }
  if (!disposition || !find(*disposition, "name"))
    throw malformed_form("a part has no Content-Disposition with a name");
  return std::move(*disposition);
}

}  // namespace

std::optional<std::string> FormParser::boundary_in(std::string_view content_type) {
  const auto parameters = parameters_of(content_type, "multipart/form-data");
  if (!parameters) return std::nullopt;
  const std::string_view boundary = find(*parameters, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) {
    throw malformed_form("Content-Type must give a boundary of 1 to 70 characters");
  }
  return std::string(boundary);
}

// The first boundary needs no line before it, so it is lent one.
FormParser::FormParser(std::string_view boundary)
    : delimiter_(std::string(kLineEnd).append("--").append(boundary)), buffer_(kLineEnd) {}

std::string_view FormParser::feed(std::string_view input) {
  buffer_.erase(0, std::exchange(read_, 0)).append(input);
  std::string_view file_bytes;
  while (step(file_bytes)) continue;
  if (state_ != State::file) check_framing(framing_bytes_ + unread().size());
  return file_bytes;
}

// False when it needs more input.
bool FormParser::step(std::string_view& file_bytes) {
  if (state_ == State::epilogue) return false;
  if (state_ == State::file) {
    const std::string_view bytes = unread();
    const size_t end = search(bytes, delimiter_);
    // What may be the start of the boundary waits for the rest.
    file_bytes = bytes.substr(0, end != bytes.npos ? end : bytes.size() - std::min(bytes.size(), delimiter_.size()));
    read_ += file_bytes.size();
    if (end == bytes.npos) return false;
    state_ = State::field;  // With nothing left of it.
    return true;
  }
  if (state_ == State::head && unread().starts_with("--")) {
    state_ = State::epilogue;
    return false;
  }
  const auto text = take_until(state_ == State::head ? std::string_view("\r\n\r\n") : delimiter_);
  if (!text) return false;
  if (state_ == State::head) {
    take_head(*text);
  } else {
    if (state_ == State::field && !has_reached_file()) fields_.back().second = *text;
    state_ = State::head;
  }
  return true;
}

void FormParser::take_head(std::string_view head) {
  const Fields disposition = disposition_in(head);
  std::string name = platform::lower_case(*find(disposition, "name"));
  if (name != "file") {
    if (!has_reached_file()) fields_.emplace_back(std::move(name), "");
    state_ = State::field;
    return;
  }
  if (has_reached_file()) throw not_one_file();
  const std::string_view path = find(disposition, "filename").value_or("");
  filename_ = path.substr(path.find_last_of("/\\") + 1);
  bytes_before_file_ = std::exchange(framing_bytes_, 0) - kLineEnd.size();
  state_ = State::file;
}

std::optional<std::string_view> FormParser::take_until(std::string_view end) {
  const std::string_view text = unread();
  const size_t found = search(text.substr(searched_), end);
  if (found == text.npos) {
    searched_ = text.size() - std::min(text.size(), end.size());
    return std::nullopt;
  }
  const size_t length = std::exchange(searched_, 0) + found;
  read_ += length + end.size();
  check_framing(framing_bytes_ += length + end.size());
  return text.substr(0, length);
}

void FormParser::check_framing(size_t bytes) const {
  if (bytes <= kMaxFramingBytes + (has_reached_file() ? 0 : kLineEnd.size())) return;
  throw Error(Code::max_post_pre_data_length_exceeded, std::string("Your POST request's fields ") +
                                                           (has_reached_file() ? "following" : "preceding") +
                                                           " the upload file are over 20 KiB.");
}

void FormParser::finish() const {
  if (state_ != State::epilogue) throw malformed_form("it ends before its last boundary");
  if (!has_reached_file()) throw not_one_file();
}

}  // namespace crowfly::http
