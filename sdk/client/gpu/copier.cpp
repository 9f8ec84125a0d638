#include "sdk/client/gpu/copier.h"

#include <algorithm>
#include <cassert>
#include <thread>

#include "sdk/client/clock.h"

namespace crowfly::client {
namespace {

constexpr std::chrono::microseconds kFirstEventPause{20};
constexpr std::chrono::microseconds kLongestEventPause{500};

// For cleaning up. The driver fails there only when the context is lost, and that runs no more copies.
template <class Step>
void try_in_context(const cuda::Driver& driver, cuda::Context context, const Step& step) noexcept {
  try {
    cuda::ThreadScope scope(driver);
    scope.enter(context);
    step();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the copies have succeeded, or have their own error.
  }
}

}  // namespace

GpuCopier::~GpuCopier() {
  for (const auto& mark : marks_) {
    if (mark.second != nullptr)
      try_in_context(*driver_, mark.first.first, [&] { driver_->destroy_event(mark.second); });
  }
  for (const auto& own : streams_) {
    if (own.second != nullptr) try_in_context(*driver_, own.first, [&] { driver_->destroy_stream(own.second); });
  }
}

GpuMemory GpuCopier::add(ConstGpuSpan span) {
  driver_ = &cuda::Driver::get();
  const auto address = reinterpret_cast<cuda::Address>(span.data);
  const cuda::Context context = driver_->context_of(address);
  if (const auto [entry, is_new] = marks_.try_emplace({context, span.stream}); is_new) {
    cuda::ThreadScope scope(*driver_);
    scope.enter(context);
    mark(span.stream, entry->second);
  }
  return {address, span.size, context};
}

void GpuCopier::mark(cuda::Stream stream, cuda::Event& event) {
  // Any other use of such a stream would ruin the graph. The legacy stream is one while a blocking stream is captured.
  int status = cuda::kCaptureStatusNone;
  const cuda::Result result = driver_->get_capture_status.unchecked(stream, &status);
  if (result != cuda::kErrorStreamCaptureImplicit) driver_->get_capture_status.check(result);
  if (result != cuda::kSuccess || status != cuda::kCaptureStatusNone) {
    throw Error(ErrorKind::gpu,
                "the buffer's stream is part of a CUDA graph that is being captured: name another stream");
  }
  cuda::Event created = nullptr;
  driver_->create_event(&created, cuda::kEventDisableTiming);
  event = created;
  // A stream of another context refuses the event, which then counts as complete.
  if (driver_->record_event.unchecked(event, stream) != cuda::kSuccess) driver_->synchronise(stream);
}

void GpuCopier::await_streams(const std::stop_token& stop) {
  if (has_awaited_) return;
  for (const auto& [stream, event] : marks_) {
    cuda::ThreadScope scope(*driver_);
    scope.enter(stream.first);
    // Polled, because nothing can end a wait inside the driver.
    cuda::Result result = cuda::kSuccess;
    for (auto pause = kFirstEventPause; (result = driver_->query_event.unchecked(event)) == cuda::kErrorNotReady;) {
      throw_if_stopped(stop);
      std::this_thread::sleep_for(pause);
      pause = std::min(2 * pause, kLongestEventPause);
    }
    driver_->query_event.check(result);
  }
  has_awaited_ = true;
}

void GpuCopier::to_gpu(GpuStage& stage, std::span<const Piece> pieces, const std::stop_token& stop) {
  copy(Way::to_gpu, stage, pieces, stop);
}

void GpuCopier::from_gpu(GpuStage& stage, const GpuMemory& memory, const std::stop_token& stop) {
  const Piece whole{memory};
  copy(Way::from_gpu, stage, {&whole, 1}, stop);
}

void GpuCopier::copy(Way way, GpuStage& stage, std::span<const Piece> pieces, const std::stop_token& stop) {
  throw_if_stopped(stop);
  await_streams(stop);
  std::map<cuda::Context, cuda::Stream> busy;
  try {
    cuda::ThreadScope scope(*driver_);
    for (const auto& [memory, place] : pieces) {
      scope.enter(memory.context);
      stage.pin(*driver_);
      cuda::Stream& stream = streams_[memory.context];
      if (stream == nullptr) {
        cuda::Stream created = nullptr;
        driver_->create_stream(&created, cuda::kStreamNonBlocking);
        stream = created;
      }
      busy.try_emplace(memory.context, stream);
      if (way == Way::to_gpu) {
        driver_->copy_to_device(memory.address, &stage.bytes()[place], memory.size, stream);
      } else {
        driver_->copy_to_host(&stage.bytes()[place], memory.address, memory.size, stream);
      }
    }
    for (const auto& [context, stream] : busy) {
      scope.enter(context);
      driver_->synchronise(stream);
    }
  } catch (...) {
    for (const auto& own : busy) try_in_context(*driver_, own.first, [&] { driver_->synchronise(own.second); });
    throw;
  }
}

void copy_to_gpu(GpuSpan to, std::span<const std::byte> from, const std::stop_token& stop) {
  assert(to.size == from.size());
  if (from.empty()) return;
  GpuCopier copier;
  const GpuMemory memory = copier.add(to);
  copier.await_streams(stop);
  for (size_t done = 0; done < from.size(); done += kStageBytes) {
    const StagePool::Held stage = StagePool::get().take(stop);
    const GpuCopier::Piece piece{memory.part(done, std::min(kStageBytes, from.size() - done))};
    std::copy_n(&from[done], piece.memory.size, stage->bytes().data());
    copier.to_gpu(*stage, {&piece, 1}, stop);
  }
}

void copy_from_gpu(std::span<std::byte> to, ConstGpuSpan from, const std::stop_token& stop) {
  assert(to.size() == from.size);
  if (to.empty()) return;
  GpuCopier copier;
  const GpuMemory memory = copier.add(from);
  copier.await_streams(stop);
  for (size_t done = 0; done < to.size(); done += kStageBytes) {
    const StagePool::Held stage = StagePool::get().take(stop);
    const GpuMemory part = memory.part(done, std::min(kStageBytes, to.size() - done));
    copier.from_gpu(*stage, part, stop);
    std::copy_n(stage->bytes().data(), part.size, &to[done]);
  }
}

}  // namespace crowfly::client
