#include "crowfly/streams.h"

#include "sdk/client/transfer/gpu_read.h"
#include "sdk/client/transfer/open_object.h"
#include "sdk/client/transfer/stream_upload.h"

namespace crowfly {
namespace {

class PendingWrite : public client::Operation {
 public:
  explicit PendingWrite(std::shared_ptr<client::StreamUpload> upload) : upload_(std::move(upload)) {}

  ~PendingWrite() override {
    try {
      upload_->released(end_);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the upload keeps its error for the writer's next call.
    }
  }

  void start(std::span<const std::byte> bytes) {
    upload_->write(bytes);
    end_ = upload_->written();
  }

  void finish() override { upload_->released(end_); }

 private:
  const std::shared_ptr<client::StreamUpload> upload_;
  uint64_t end_ = 0;
};

}  // namespace

Pending::Pending() noexcept = default;
Pending::Pending(std::unique_ptr<client::Operation> operation) noexcept : operation_(std::move(operation)) {}
Pending::Pending(Pending&& other) noexcept = default;
Pending& Pending::operator=(Pending&& other) noexcept = default;
Pending::~Pending() = default;

void Pending::wait() {
  if (const auto operation = std::move(operation_)) operation->finish();
}

Reader::Reader(std::shared_ptr<client::OpenObject> object) noexcept : object_(std::move(object)) {}

const ObjectInfo& Reader::info() const { return object_->info(); }

void Reader::read(uint64_t offset, std::span<std::byte> buffer) const {
  const ReadRange range{offset, buffer};
  object_->read_ahead_of(range);
  read_async({&range, 1}).wait();
}

uint64_t Reader::prefetch(uint64_t offset, uint64_t length) const { return object_->prefetch(offset, length); }

Pending Reader::read_async(std::span<const ReadRange> ranges, const std::stop_token& stop) const {
  return Pending(object_->read(ranges, stop));
}

void Reader::read(uint64_t offset, GpuSpan buffer) const {
  const GpuReadRange range{offset, buffer};
  client::read_to_gpu(*object_, {&range, 1}, {}, {});
}

Pending Reader::read_async(std::span<const GpuReadRange> ranges, const std::stop_token& stop) const {
  return Pending(client::start_read_to_gpu(object_, ranges, stop));
}

Writer::Writer(std::shared_ptr<client::StreamUpload> upload) noexcept : upload_(std::move(upload)) {}
Writer::Writer(Writer&& other) noexcept = default;

Writer& Writer::operator=(Writer&& other) noexcept {
  if (this != &other) {
    abort();
    upload_ = std::move(other.upload_);
  }
  return *this;
}

Writer::~Writer() { abort(); }

void Writer::write(std::span<const std::byte> bytes) { write_async(bytes).wait(); }

void Writer::write(ConstGpuSpan bytes) { upload_->write(bytes); }

Pending Writer::write_async(std::span<const std::byte> bytes) {
  auto write = std::make_unique<PendingWrite>(upload_);
  write->start(bytes);
  return Pending(std::move(write));
}

PutResult Writer::commit() { return upload_->commit(); }

void Writer::abort() noexcept {
  if (upload_) upload_->abort();
}

}  // namespace crowfly
