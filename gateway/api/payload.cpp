#include "gateway/api/payload.h"

#include <atomic>

#include "gateway/api/authorise.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

// One body's share of the memory for all the XML and JSON that is arriving. A small one needs none.
class DocumentMemory {
 public:
  DocumentMemory() = default;
  DocumentMemory(const DocumentMemory&) = delete;
  DocumentMemory& operator=(const DocumentMemory&) = delete;
  ~DocumentMemory() { all_bytes_ -= bytes_; }

  void grow_to(size_t bytes) {
    if (bytes <= std::max(kFreeBytes, bytes_)) return;
    const size_t more = bytes - std::exchange(bytes_, bytes);
    if (all_bytes_.fetch_add(more) + more <= kBudgetBytes) return;
    throw Error(Code::slow_down, "Too many large XML and JSON bodies are arriving at once; try again.");
  }

 private:
  static constexpr size_t kFreeBytes = 64 << 10;
  static constexpr size_t kBudgetBytes = 64 << 20;
  static inline std::atomic<size_t> all_bytes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

Task<Summary> Payload::summarise() {
  const http::Digests digests = co_await finish();
  Summary summary{digests.size, platform::to_hex(digests.md5)};
  if (digests.checksum) summary.checksum = ObjectChecksum{*digests.checksum};
  co_return summary;
}

Task<std::string> read_text(Payload& payload, size_t limit_bytes) {
  constexpr size_t kStepBytes = 16 << 10;
  std::string text;
  DocumentMemory memory;
  for (size_t bytes = 1; bytes > 0;) {
    if (payload.size().value_or(text.size()) > limit_bytes) {
      throw Error(Code::max_message_length_exceeded,
                  "Your request was too big: its body is at most " + std::to_string(limit_bytes >> 20) + " MiB.");
    }
    const size_t had = text.size();
    memory.grow_to(had + kStepBytes);
    text.resize(had + kStepBytes);
    bytes = co_await payload.read(std::as_writable_bytes(std::span(text)).subspan(had));
    text.resize(had + bytes);
  }
  co_await payload.finish();
  co_await confirm(payload.call());
  co_return text;
}

Task<std::string> read_text(Call& call, size_t limit_bytes) {
  Payload payload(call);
  co_return co_await read_text(payload, limit_bytes);
}

}  // namespace crowfly::gateway::api
