#include "sdk/client/gpu/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <atomic>

#include "crowfly/error.h"
#include "platform/fork.h"

namespace crowfly::client::cuda {
namespace {

constexpr Result kErrorHostMemoryAlreadyRegistered = 712;
constexpr unsigned kHostRegisterPortable = 1;
constexpr int kCaptureModeThreadLocal = 1;
constexpr int kPointerContext = 1;
constexpr int kPointerMemoryType = 2;
constexpr int kPointerDeviceOrdinal = 9;

constexpr uint64_t kNoGeneration = UINT64_MAX;

}  // namespace

void* find_function(const char* name) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);  // Never closed.
  if (void* function = library == nullptr ? nullptr : dlsym(library, name)) return function;
  throw Error(ErrorKind::gpu, fmt::format("GPU memory needs NVIDIA's CUDA driver, which did not load: {}", dlerror()));
}

void throw_failure(const char* name, Result result) {
  const char* text = nullptr;
  Function<Result, const char**>("cuGetErrorName").unchecked(result, &text);
  throw Error(ErrorKind::gpu,
              fmt::format("CUDA's {} failed with {} ({})", name, text != nullptr ? text : "an unknown error", result));
}

Driver::Driver() { init_(0); }

Driver& Driver::get() {
  // A child never reaches the static below, so its parent may fork while that is being made. A NoFork would not do,
  // since cuInit can take seconds, and may itself fork.
  static constinit std::atomic<uint64_t> first_user = kNoGeneration;
  const uint64_t generation = platform::fork_generation();
  uint64_t first = kNoGeneration;
  if (!first_user.compare_exchange_strong(first, generation) && first != generation) {
    throw Error(ErrorKind::gpu,
                "CUDA cannot be used in a child forked after its first use: start the child with 'spawn', or exec");
  }
  static auto* const driver = new Driver;  // Never destroyed, since other threads may outlast static objects.
  return *driver;
}

Context Driver::context_of(Address address) {
  Context context = nullptr;
  unsigned memory_type = 0;
  int ordinal = 0;
  std::array attributes{kPointerContext, kPointerMemoryType, kPointerDeviceOrdinal};
  std::array<void*, attributes.size()> places{static_cast<void*>(&context), &memory_type, &ordinal};
  get_pointer_attributes_(attributes.size(), attributes.data(), places.data(), address);
  if (memory_type == 0) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the CUDA driver knows no memory at the buffer's address, {:#x}", address));
  }
  // Memory from a pool or from cuMemMap, as PyTorch's expandable segments are, has a device but no context.
  return context != nullptr ? context : primary_context(ordinal);
}

Context Driver::primary_context(int ordinal) {
  const std::lock_guard lock(mutex_);
  if (const auto known = primary_contexts_.find(ordinal); known != primary_contexts_.end()) return known->second;
  int device = 0;
  Context context = nullptr;
  get_device_(&device, ordinal);
  retain_primary_context_(&context, device);
  return primary_contexts_[ordinal] = context;
}

void Driver::pin(std::span<std::byte> memory) const {
  const Result result = register_host_memory_.unchecked(memory.data(), memory.size(), kHostRegisterPortable);
  if (result != kErrorHostMemoryAlreadyRegistered) register_host_memory_.check(result);
}

ThreadScope::ThreadScope(const Driver& driver) : driver_(driver), callers_mode_(kCaptureModeThreadLocal) {
  driver_.get_context(&callers_context_);
  current_ = callers_context_;
  driver_.exchange_capture_mode(&callers_mode_);
}

ThreadScope::~ThreadScope() {
  driver_.exchange_capture_mode.unchecked(&callers_mode_);
  if (current_ != callers_context_) driver_.set_context.unchecked(callers_context_);
}

void ThreadScope::enter(Context context) {
  if (context == current_) return;
  driver_.set_context(context);
  current_ = context;
}

}  // namespace crowfly::client::cuda
