// Browsers' POST forms: any Content-Type and body at all, and a form put together as a browser would.

#include "http/form_parser.h"
#include "http/target.h"
#include "platform/text.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace protocol;
using http::FormParser;

struct Form {
  bool is_whole = false;
  Fields fields;
  std::string filename;
  std::string file;
  size_t bytes_before_file = 0;

  bool operator==(const Form&) const = default;
};

// Which of two faults is met first may depend on the split, so all refusals are alike here.
Form parse(std::string_view boundary, const std::vector<std::string_view>& pieces) try {
  FormParser parser(boundary);
  std::string file;
  for (const std::string_view piece : pieces) {
    file += parser.feed(Fenced(piece).view());
    require(file.empty() || parser.has_reached_file(), "the fields are complete before any of the file comes");
  }
  parser.finish();
  return {true, parser.fields(), parser.filename(), file, parser.bytes_before_file()};
} catch (const Error&) {
  return {};
}

Form parse_both_ways(std::string_view boundary, std::string_view body, uint8_t seed) {
  Form form = parse(boundary, {body});
  require(parse(boundary, split(body, seed)) == form, "the result is the same however the body is split");
  if (!form.is_whole) return form;
  const std::string delimiter = "\r\n--" + std::string(boundary);
  require(form.bytes_before_file <= FormParser::kMaxFramingBytes, "the fields are within their limit");
  const std::string_view from_file = body.substr(form.bytes_before_file);
  require(from_file.substr(0, from_file.find(delimiter)) == form.file, "the file is all that lies before its boundary");
  require(form.filename.find_first_of("/\\") == form.filename.npos, "a file's name has no folder");
  return form;
}

std::string in_quotes(std::string_view text) {
  std::string escaped = "\"";
  for (const char letter : text) escaped.append(letter == '"' || letter == '\\' ? 1 : 0, '\\').push_back(letter);
  return escaped + '"';
}

std::string part(std::string_view name, std::string_view value, const std::string& more = "") {
  return "--b\r\nContent-Disposition: form-data; name=" + in_quotes(name) + more + "\r\n\r\n" + std::string(value) +
         "\r\n";
}

bool run_honest(Input input, uint8_t seed) {
  if (input.rest().find("\r\n--b") != std::string_view::npos) return false;
  const std::string_view name = input.until("|");
  const std::string_view filename = input.until("|");
  const std::string_view value = input.until("|");
  if (name.find('\r') != name.npos || platform::lower_case(name) == "file" ||
      filename.find_first_of("\r/\\") != filename.npos) {
    return false;
  }
  const std::string file_head = part("file", "", "; filename=" + in_quotes(filename));
  const std::string before = part(name, value) + file_head.substr(0, file_head.size() - 2);
  if (before.size() > FormParser::kMaxFramingBytes) return false;
  const Form sent{true,
                  {{platform::lower_case(name), std::string(value)}},
                  std::string(filename),
                  std::string(input.rest()),
                  before.size()};
  require(parse_both_ways("b", before + sent.file + "\r\n" + part("submit", "x") + "--b--\r\n", seed) == sent,
          "a browser's form is read as it was sent");
  return true;
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const bool is_honest = input.take<uint8_t>() % 2 != 0;
  const auto seed = input.take<uint8_t>();
  if (is_honest) return run_honest(input, seed);

  // A short input reaches the limits by having its first `~` stretched.
  const size_t stretch = input.take<uint16_t>() % (FormParser::kMaxFramingBytes + 100);
  std::optional<std::string> boundary;
  try {
    boundary = FormParser::boundary_in(Fenced(input.until("\n")).view());
  } catch (const Error&) {
    return false;
  }
  if (!boundary) return false;
  require(FormParser::boundary_in("multipart/form-data; boundary=" + in_quotes(*boundary)) == boundary,
          "a boundary survives being quoted");
  std::string body(input.rest());
  if (const size_t at = body.find('~'); at != body.npos) body.insert(at, stretch, '~');
  return parse_both_ways(*boundary, body, seed).is_whole;
}

Strings seeds() {
  const auto start = [](uint16_t stretch) {
    return std::string(2, '\0') + raw(stretch) + "multipart/form-data; boundary=b\n";
  };
  const std::string file = part("file", "data\r\n-", "; filename=\"C:\\a\\b.txt\"\r\nContent-Type: text/plain");
  return {start(0) + "preamble\r\n" + part("key", "${filename}") + file + "--b--\r\n",
          start(20'280) + part("key", "~") + file + "--b--", start(20'400) + file + part("submit", "~") + "--b--\r\n",
          start(20'000) + part("file", "~") + "--b--", std::string("\1\0", 2) + "Key|a\"b.txt|value\r\n|data\r\n--"};
}

Strings dictionary() {
  return {"\r\n",        "\r\n\r\n", "\r\n--b", "\r\n--b--",      "; name=",
          "; filename=", "\\\"",     "file",    part("file", ""), part("a", "")};
}

}  // namespace crowfly::fuzz
