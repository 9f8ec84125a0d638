#include "sdk/client/transfer/gpu_write.h"

#include <algorithm>

namespace crowfly::client {

GpuWrite::GpuWrite(ConstGpuSpan source, std::stop_token stop) : stop_(std::move(stop)) {
  if (source.size > 0) source_ = copier_.add(source);
  copier_.await_streams(stop_);
}

void GpuWrite::append_to(Upload& upload, uint64_t offset, const Progress& progress) {
  flights_.clear();
  for (size_t done = 0; done < source_.size;) {
    // Cuts fall on round offsets of the object, since the upload copies what is not whole MiBs of it.
    const size_t bytes = std::min<size_t>(source_.size - done, kStageBytes - (offset + done) % kStageBytes);
    StagePool::Held stage = take_stage(upload);
    copier_.from_gpu(*stage, source_.part(done, bytes), stop_);
    done += bytes;
    flights_.push_back({std::move(stage), offset + done});
    upload.write(flights_.back().stage->bytes().first(bytes));
    if (progress) progress(done, source_.size);
  }
  while (!flights_.empty()) finish_oldest(upload);
}

StagePool::Held GpuWrite::take_stage(Upload& upload) {
  const uint64_t released = upload.released(0);
  while (!flights_.empty() && flights_.front().end <= released) flights_.pop_front();
  for (; !flights_.empty(); finish_oldest(upload)) {
    if (flights_.size() == kMaxStagesPerTransfer) continue;
    if (StagePool::Held stage = StagePool::get().try_take()) return stage;
  }
  return StagePool::get().take(stop_);
}

void GpuWrite::finish_oldest(Upload& upload) {
  upload.released(flights_.front().end);
  flights_.pop_front();
}

}  // namespace crowfly::client
