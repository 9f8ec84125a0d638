#pragma once

// Reads and writes on the caller's own buffers. Each of these keeps alive what it needs of its Client.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>

#include "crowfly/gpu.h"
#include "crowfly/requests.h"

namespace crowfly {

namespace client {
class OpenObject;
class Operation;
class StreamUpload;
}  // namespace client

// A read or write in flight. Its buffers must stay valid, and untouched, until wait() has returned or thrown, or this
// has been destroyed or assigned to: those wait too, and drop any error. After that nothing touches the buffers.
class [[nodiscard]] Pending {
 public:
  Pending() noexcept;
  explicit Pending(std::unique_ptr<client::Operation> operation) noexcept;
  Pending(Pending&& other) noexcept;
  Pending& operator=(Pending&& other) noexcept;
  ~Pending();

  // A read's bytes count only once this has returned; if it throws, they are undefined. Later calls do nothing.
  void wait();

 private:
  std::unique_ptr<client::Operation> operation_;
};

struct ReadRange {
  uint64_t offset = 0;
  std::span<std::byte> buffer{};  // Filled whole. Any alignment will do.
};

struct GpuReadRange {
  uint64_t offset = 0;
  GpuSpan buffer;  // Filled whole.
};

// One version of an object. If it has a version id it is readable while the bucket keeps it, whatever the key comes to
// mean. On the direct path it stays readable for up to an hour after it is overwritten or deleted, while this process
// runs and reaches the gateway; else reads fail as ErrorKind::expired. On plain S3 they fail at once, as
// PreconditionFailed, NoSuchKey or NoSuchVersion. No read ever gives another version's bytes.
//
// Any number of threads may use one Reader at once. Copies share it.
class Reader {
 public:
  explicit Reader(std::shared_ptr<client::OpenObject> object) noexcept;

  const ObjectInfo& info() const;

  // A range that is not wholly inside the object is ErrorKind::invalid_argument. It reads ahead of small reads that
  // follow one another.
  void read(uint64_t offset, std::span<std::byte> buffer) const;
  // Starts to fetch a range that later reads will want, and returns how many of its bytes Config::prefetch_bytes had
  // room for. If that fails, those reads fetch it themselves.
  uint64_t prefetch(uint64_t offset, uint64_t length) const;
  // Starts up to 256 reads; wait() starts any others. The buffers must not overlap. `ranges` itself is copied.
  // Short ranges that lie near each other are read as one.
  //
  // Once `stop` is triggered, waiting for the Pending, or destroying it, takes about a second at most, even if a device
  // or the server is silent. wait() then throws ErrorKind::cancelled, unless every read had ended.
  Pending read_async(std::span<const ReadRange> ranges, const std::stop_token& stop = {}) const;

  // The same, into GPU memory. The ranges may be on several GPUs. read_async goes on in the background, up to 16 calls
  // of a Client at once, and its copies come after the work that the streams held when it was called.
  void read(uint64_t offset, GpuSpan buffer) const;
  Pending read_async(std::span<const GpuReadRange> ranges, const std::stop_token& stop = {}) const;

 private:
  std::shared_ptr<client::OpenObject> object_;
};

// An object of any length, written in order. Nothing is visible until commit(), and nothing else ever commits. It may
// stay idle for any time. After an error the object is lost, and every later call throws.
//
// One thread at a time may use a Writer and its Pendings. One that was moved from may only be destroyed or assigned to.
class Writer {
 public:
  explicit Writer(std::shared_ptr<client::StreamUpload> upload) noexcept;
  Writer(Writer&& other) noexcept;
  Writer& operator=(Writer&& other) noexcept;
  ~Writer();  // As abort().

  // Returns when `bytes` may be reused.
  void write(std::span<const std::byte> bytes);
  void write(ConstGpuSpan bytes);
  // Returns at once while under 32 MiB are in flight. On the direct path, whole MiBs of the object are not copied.
  Pending write_async(std::span<const std::byte> bytes);

  // Waits for every write, then makes the object durable and visible.
  PutResult commit();
  // Waits for what is in flight and gives the space back. After commit() it does nothing.
  void abort() noexcept;

 private:
  std::shared_ptr<client::StreamUpload> upload_;
};

}  // namespace crowfly
