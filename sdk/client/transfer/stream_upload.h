#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "crowfly/gpu.h"
#include "sdk/client/transfer/upload.h"

namespace crowfly::client {

// What a Writer stands for: bytes that come only once, so the path is chosen for good when enough have come to tell
// that the object is not small. Any error gives the object up at once, and is thrown again by every later call.
class StreamUpload : public Upload {
 public:
  StreamUpload(std::shared_ptr<Context> context, PutRequest request);

  void write(std::span<const std::byte> bytes) override;
  void write(ConstGpuSpan bytes);  // Returns when they may be reused.
  uint64_t released(uint64_t wanted) override;
  PutResult commit() override;
  void abort() noexcept;

  uint64_t written() const { return written_; }

 private:
  template <class Step>
  auto guarded(const Step& step);
  void open();

  const std::shared_ptr<Context> context_;
  PutRequest request_;
  std::vector<std::byte> held_;  // What came before the path was chosen.
  std::unique_ptr<Upload> upload_;
  uint64_t written_ = 0;
  bool active_ = true;
  bool committed_ = false;
  std::exception_ptr failure_;
};

}  // namespace crowfly::client
