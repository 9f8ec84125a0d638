// GPU memory, against a mock of the driver and the real gateway.

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <future>
#include <list>

#include "sdk/client/gpu/stage_pool.h"
#include "test/sdk/client/gateway_process.h"

extern "C" {
void mock_adopt(const void* address, size_t size, size_t context, bool hides_context);
void mock_forget_device_memory();
CUstream_st* mock_stream(size_t context);
void mock_launch_fill(CUstream_st* stream, size_t context, void* address, size_t size, int byte);
void mock_set_captured(CUstream_st* stream, bool is_captured);
void mock_set_capture_mode(long mode);
void mock_set_context(long context);
long mock_context();
long mock_capture_mode();
long mock_count(const char* name);
void mock_set_count(const char* name, long value);
}

namespace crowfly::test {
namespace {

using client::kMaxStages;
using client::kStageBytes;
using client::StagePool;

constexpr long kNoContext = -1;
constexpr long kSecondDevice = 1;
constexpr long kRelaxedMode = 2;

// The second device's memory has no context, as a pool's has none.
struct OnGpu {
  explicit OnGpu(Bytes content, size_t context = 0) : bytes(std::move(content)) {
    mock_adopt(bytes.data(), bytes.size(), context, context == kSecondDevice);
  }
  explicit OnGpu(size_t size, size_t context = 0) : OnGpu(Bytes(size), context) {}

  GpuSpan span(CUstream_st* stream = nullptr) { return {bytes.data(), bytes.size(), stream}; }
  bool is_untouched() const { return same(bytes, Bytes(bytes.size())); }

  Bytes bytes;
};

Pending start_read(const Reader& reader, uint64_t offset, GpuSpan buffer, const std::stop_token& stop = {}) {
  const GpuReadRange range{offset, buffer};
  return reader.read_async({&range, 1}, stop);
}

std::vector<StagePool::Held> take_stages(size_t count) {
  std::vector<StagePool::Held> stages(count);
  for (StagePool::Held& stage : stages) stage = StagePool::get().take({});
  return stages;
}

struct GpuRig {
  explicit GpuRig(size_t size = 2 * kStageBytes + 123) : data(random_bytes(size, 1)) {
    for (const char* name :
         {"calls", "copies", "streams", "events", "synchronisations", "fail_call", "fail_copy", "stalled",
          "unready_polls", "capturing_elsewhere", "capturing_blocking", "ruined_captures"}) {
      mock_set_count(name, 0);
    }
    mock_set_context(kNoContext);
    mock_set_capture_mode(0);
    s3.put_object({"bucket", "weights"}, data);
  }
  ~GpuRig() { mock_forget_device_memory(); }

  bool has(const OnGpu& gpu, uint64_t offset = 0) const {
    return same(gpu.bytes, std::span(data).subspan(offset, gpu.bytes.size()));
  }

  static void check_nothing_runs() {
    CHECK(mock_count("queued") == 0);
    CHECK(StagePool::get().held() == 0);
  }

  static void check_at_rest(long context = kNoContext, long capture_mode = 0) {
    check_nothing_runs();
    CHECK(mock_count("streams") == 0);
    CHECK(mock_count("events") == 0);
    CHECK(mock_count("ruined_captures") == 0);
    CHECK(mock_count("pinned_bytes") <= static_cast<long>(kMaxStages * kStageBytes));
    CHECK(mock_context() == context);
    CHECK(mock_capture_mode() == capture_mode);
  }

  const GatewayProcess gateway;
  const Client s3 = gateway.client(Path::direct);
  const Bytes data;
};

TEST_CASE("an object larger than a transfer's stages goes to a GPU and back, by either path") {
  const GpuRig rig(9 * kStageBytes + 123);
  for (const Path path : {Path::direct, Path::gateway}) {
    const Client s3 = rig.gateway.client(path);
    const uint64_t payload_bytes = rig.gateway.payload_bytes();
    OnGpu gpu(rig.data.size());
    uint64_t reported = 0;
    size_t most_stages = 0;
    const Progress progress = [&](uint64_t done, std::optional<uint64_t> total) {
      CHECK((done > reported && total == rig.data.size() && mock_context() == kNoContext));
      reported = done;
      most_stages = std::max(most_stages, StagePool::get().held());
    };
    const GetResult got = s3.get_object({.bucket = "bucket", .key = "weights", .progress = progress}, gpu.span());
    CHECK((rig.has(gpu) && got.bytes == rig.data.size() && got.route.path == path));
    CHECK(std::exchange(reported, 0) == rig.data.size());
    CHECK(most_stages == client::kMaxStagesPerTransfer - 1);  // The rest were being read during each copy.

    const PutResult put = s3.put_object({.bucket = "bucket", .key = "copy", .progress = progress}, gpu.span());
    CHECK((put.bytes == rig.data.size() && reported == put.bytes && put.route.path == path));
    CHECK(most_stages <= client::kMaxStagesPerTransfer);
    CHECK((rig.gateway.payload_bytes() == payload_bytes) == (path == Path::direct));
    CHECK(holds(rig.s3, "copy", rig.data));
    GpuRig::check_at_rest();
  }
}

TEST_CASE_METHOD(GpuRig, "a writer takes host and GPU memory in any order, and either may be reused at once") {
  for (const Path path : {Path::direct, Path::automatic, Path::gateway}) {
    const std::span<const std::byte> all = data;
    OnGpu small(Bytes(&all[5], &all[105])), large(Bytes(&all[105], &all[all.size() - 7]));
    Writer writer = gateway.client(path).open_writer({"bucket", "copy"});
    const Pending head = writer.write_async(all.first(5));
    for (OnGpu* gpu : {&small, &large}) {
      writer.write(gpu->span());
      gpu->bytes.assign(gpu->bytes.size(), std::byte{0});
    }
    writer.write({nullptr, 0, nullptr});
    writer.write(all.last(7));
    writer.commit();
    CHECK(holds(s3, "copy", data));
    check_at_rest();
  }
}

TEST_CASE_METHOD(GpuRig, "a range fills the start of a GPU buffer, and a bad request touches none of it") {
  OnGpu gpu(800);
  const Reader reader = s3.open({"bucket", "weights"});
  CHECK(code_of([&] { s3.get_object({"bucket", "weights"}, gpu.span()); }) == "InvalidArgument");
  CHECK(code_of([&] { s3.get_object({"bucket", "weights", 0, 0}, gpu.span()); }) == "InvalidArgument");
  CHECK(code_of([&] { s3.get_object({"bucket", "weights", data.size()}, gpu.span()); }) == "InvalidRange");
  CHECK(code_of([&] { s3.get_object({"bucket", "missing"}, gpu.span()); }) == "NoSuchKey");
  CHECK(code_of([&] { s3.get_object({"bucket", "weights", 0, 1, {"\"other\""}}, gpu.span()); }) ==
        "PreconditionFailed");
  CHECK(code_of([&] { s3.put_object({.bucket = "bucket", .key = "k", .size = 1}, gpu.span()); }) == "InvalidArgument");
  Bytes on_host(10);
  const GpuSpan unknown(on_host.data(), on_host.size(), nullptr);
  for (const GpuReadRange& bad : {GpuReadRange{data.size() - 799, gpu.span()}, GpuReadRange{0, unknown}}) {
    const std::array ranges{GpuReadRange{0, gpu.span()}, bad};
    CHECK(code_of([&] { const Pending never = reader.read_async(ranges); }) == "InvalidArgument");
  }
  CHECK(code_of([&] { s3.put_object({"bucket", "k"}, unknown); }) == "InvalidArgument");
  CHECK(mock_count("copies") == 0);

  CHECK(s3.get_object({"bucket", "weights", kStageBytes - 7, 700}, gpu.span()).bytes == 700);
  CHECK(same(std::span(gpu.bytes).first(700), std::span(data).subspan(kStageBytes - 7, 700)));
  CHECK(same(std::span(gpu.bytes).last(100), Bytes(100)));
  CHECK(s3.get_object({"bucket", "weights", data.size() - 3, 700}, gpu.span()).bytes == 3);
  s3.put_object({"bucket", "empty"}, {nullptr, 0, nullptr});
  CHECK(s3.get_object({"bucket", "empty"}, {nullptr, 0, nullptr}).bytes == 0);
  check_at_rest();
}

TEST_CASE_METHOD(GpuRig, "small ranges on several GPUs share a stage, and the caller keeps its context and mode") {
  mock_set_context(kSecondDevice);
  mock_set_capture_mode(kRelaxedMode);
  std::list<OnGpu> buffers;
  std::vector<GpuReadRange> ranges;
  ranges.reserve(300);
  for (size_t i = 0; i < 300; ++i) ranges.push_back({i * 20'001, buffers.emplace_back(1000 + i, i % 3).span()});
  const Reader reader = s3.open({"bucket", "weights"});
  reader.read_async(ranges).wait();
  size_t next = 0;
  CHECK(std::ranges::all_of(buffers, [&](const OnGpu& gpu) { return has(gpu, ranges[next++].offset); }));
  CHECK(mock_count("synchronisations") == 3);
  reader.read(1, buffers.front().span());
  CHECK(has(buffers.front(), 1));
  check_at_rest(kSecondDevice, kRelaxedMode);
}

TEST_CASE_METHOD(GpuRig, "work that the caller's stream holds comes before a transfer") {
  const Reader reader = s3.open({"bucket", "weights"});
  auto* const per_thread = reinterpret_cast<CUstream_st*>(2);  // NOLINT(performance-no-int-to-ptr)
  // The last is another GPU's, on which no event of the memory's context can be recorded.
  for (CUstream_st* stream :
       {static_cast<CUstream_st*>(nullptr), per_thread, mock_stream(kSecondDevice), mock_stream(0)}) {
    OnGpu gpu(100, kSecondDevice);
    mock_launch_fill(stream, kSecondDevice, gpu.bytes.data(), 100, 'k');
    s3.put_object({"bucket", "result"}, gpu.span(stream));
    CHECK(text_of(s3, {"bucket", "result"}) == std::string(100, 'k'));
    mock_launch_fill(stream, kSecondDevice, gpu.bytes.data(), 100, 0);
    start_read(reader, 0, gpu.span(stream)).wait();
    CHECK(has(gpu));
    check_at_rest();
  }
}

TEST_CASE_METHOD(GpuRig, "transfers leave a graph that another thread is capturing whole") {
  OnGpu gpu(data.size());
  const Reader reader = s3.open({"bucket", "weights"});
  CUstream_st* const captured = mock_stream(0);
  CUstream_st* const other = mock_stream(0);

  // A read that began before the capture ends during it, and never uses the caller's stream again.
  auto stages = take_stages(kMaxStages);
  Pending earlier = start_read(reader, 0, gpu.span(captured));
  mock_set_captured(captured, true);
  mock_set_count("capturing_elsewhere", 1);
  mock_set_count("capturing_blocking", 1);
  stages.clear();
  earlier.wait();
  CHECK(has(gpu));

  s3.get_object({"bucket", "weights"}, gpu.span(other));
  s3.put_object({"bucket", "copy"}, gpu.span(other));
  CHECK(holds(s3, "copy", data));
  for (CUstream_st* stream : {captured, static_cast<CUstream_st*>(nullptr)}) {
    CHECK_THROWS_WITH(reader.read(0, gpu.span(stream)), has_text("being captured"));
  }
  check_at_rest();
}

TEST_CASE("a failure of any call of the driver is reported or harmless, and leaves nothing running") {
  const GpuRig rig(1000);
  const Reader reader = rig.s3.open({"bucket", "weights"});
  const auto read = [&] {
    OnGpu first(100, 2), second(200, kSecondDevice), third(300);
    const std::array<GpuReadRange, 3> ranges{{{0, first.span()}, {500, second.span()}, {0, third.span()}}};
    mock_launch_fill(nullptr, 2, first.bytes.data(), 100, 'k');
    const Error error = error_of([&] { reader.read_async(ranges).wait(); });
    const bool is_right = rig.has(first) && rig.has(second, 500) && rig.has(third);
    mock_set_count("fail_call", 0);
    const long calls = mock_count("calls");
    reader.read(0, first.span());  // Lets the fill run, if the failure came before it had.
    mock_set_count("calls", calls);
    GpuRig::check_nothing_runs();
    mock_forget_device_memory();
    return std::pair(error, is_right);
  };
  const auto write = [&] {
    OnGpu source(rig.data);
    Writer writer = rig.s3.open_writer({"bucket", "copy"});
    const Error error = error_of([&] { writer.write(source.span()); });
    GpuRig::check_nothing_runs();
    CHECK(code_of([&] { writer.commit(); }) == error.code());
    const bool is_stored = code_of([&] { rig.s3.head_object({"bucket", "copy"}); }) != "NotFound";
    CHECK(is_stored == (error.kind() != ErrorKind::gpu));
    const bool is_right = is_stored && holds(rig.s3, "copy", rig.data);
    rig.s3.delete_object({"bucket", "copy"});
    mock_forget_device_memory();
    return std::pair(error, is_right);
  };
  for (const auto& transfer : std::array<std::function<std::pair<Error, bool>()>, 2>{read, write}) {
    long failures = 0;
    for (long number = 1; number == 1 || mock_count("calls") >= number - 1; ++number) {
      CAPTURE(number);
      mock_set_count("calls", 0);
      mock_set_count("fail_call", number);
      const auto [error, is_right] = transfer();
      if (error.kind() == ErrorKind::gpu) {
        ++failures;
        CHECK_THAT(error.what(), has_text("failed with CUDA_ERROR_ILLEGAL_ADDRESS (700)"));
      } else {
        CHECK((error.code() == "NothingThrown" && is_right));
      }
    }
    CHECK(failures > 10);
  }
}

TEST_CASE_METHOD(GpuRig, "a copy that fails while other stages are in flight ends those too, and stores nothing") {
  OnGpu gpu(data.size());
  mock_set_count("fail_copy", 2);
  CHECK(code_of([&] { s3.get_object({"bucket", "weights"}, gpu.span()); }) == "GpuError");
  check_at_rest();
  mock_set_count("fail_copy", mock_count("copies") + 3);
  CHECK(code_of([&] { s3.put_object({"bucket", "copy"}, gpu.span()); }) == "GpuError");
  check_at_rest();
  CHECK(code_of([&] { s3.head_object({"bucket", "copy"}); }) == "NotFound");
}

TEST_CASE_METHOD(GpuRig, "a damaged chunk never reaches a GPU") {
  std::fstream device(gateway.device_file(), std::ios::in | std::ios::out | std::ios::binary);
  const auto wanted = platform::chars_of(std::span(data).subspan(kStageBytes + kMiB, 4096));
  for (std::string block(wanted.size(), 0); block != wanted;) REQUIRE(device.read(block.data(), 4096).good());
  device.seekp(-100, std::ios::cur).write("damage", 6).flush();

  OnGpu gpu(data.size());
  CHECK(error_of([&] { s3.get_object({"bucket", "weights"}, gpu.span()); }).kind() == ErrorKind::corrupt);
  CHECK(same(std::span(gpu.bytes).first(kStageBytes), std::span(data).first(kStageBytes)));
  CHECK(same(std::span(gpu.bytes).subspan(kStageBytes), Bytes(data.size() - kStageBytes)));
  check_at_rest();
}

TEST_CASE_METHOD(GpuRig, "a stop ends a transfer that waits for a stage, a stream or a server") {
  OnGpu gpu(data.size()), busy(1);
  const Reader reader = s3.open({"bucket", "weights"});
  const Reader plain = gateway.client(Path::gateway).open({"bucket", "weights"});
  // Starts a read and a write, and stops them once `are_waiting` holds.
  const auto check_stopped = [&](const Reader& from, const std::function<bool()>& are_waiting) {
    std::stop_source stop;
    Pending read = start_read(from, 0, gpu.span(), stop.get_token());
    auto write = std::async(std::launch::async, code_of, [&] {
      s3.put_object({.bucket = "bucket", .key = "copy", .stop = stop.get_token()}, gpu.span());
    });
    const Pending dropped = start_read(from, 0, gpu.span());
    wait_until(are_waiting);
    stop.request_stop();
    CHECK(code_of([&] { read.wait(); }) == "Cancelled");
    CHECK(write.get() == "Cancelled");
  };

  auto stages = take_stages(kMaxStages);
  check_stopped(reader, [] { return StagePool::get().waiting() == 3; });
  stages.clear();

  gateway.process().freeze();
  check_stopped(plain, [] { return StagePool::get().held() == 6; });
  gateway.process().thaw();

  mock_set_count("stalled", 1);
  mock_launch_fill(nullptr, 0, busy.bytes.data(), 1, 0);
  check_stopped(reader, [] { return StagePool::get().held() == 6 && mock_count("unready_polls") > 10; });
  mock_set_count("stalled", 0);

  CHECK((mock_count("copies") == 0 && gpu.is_untouched()));
  reader.read(0, busy.span());
  CHECK(code_of([&] { s3.head_object({"bucket", "copy"}); }) == "NotFound");
  check_at_rest();
}

TEST_CASE_METHOD(GpuRig, "reads go on in the background, and any number may be awaited in any order") {
  const Reader reader = s3.open({"bucket", "weights"});
  std::list<OnGpu> buffers;
  std::vector<Pending> reads;
  reads.reserve(80);
  for (size_t i = 0; i < 40; ++i) reads.push_back(start_read(reader, i, buffers.emplace_back(1000).span()));
  wait_until([] { return mock_count("copies") == 40; });

  auto stages = take_stages(kMaxStages);
  for (size_t i = 40; i < 80; ++i) reads.push_back(start_read(reader, i, buffers.emplace_back(1000).span()));
  wait_until([] { return StagePool::get().waiting() == 16; });
  stages.pop_back();
  for (; !reads.empty(); reads.pop_back(), buffers.pop_back()) {
    reads.back().wait();
    CHECK(has(buffers.back(), reads.size() - 1));
  }
  stages.clear();
  check_at_rest();
}

TEST_CASE_METHOD(GpuRig, "more threads than stages all finish") {
  auto stages = take_stages(kMaxStages);
  std::vector<std::future<bool>> threads(kMaxStages + 4);
  std::list<OnGpu> buffers;
  for (size_t i = 0; i < threads.size(); ++i) {
    const size_t size = i % 8 == 0 ? kStageBytes + 1 : 1000;
    threads[i] = std::async(std::launch::async, [this, i, &gpu = buffers.emplace_back(size, i % 3)] {
      s3.get_object({"bucket", "weights", i, gpu.bytes.size()}, gpu.span());
      const std::string key = std::to_string(i);
      s3.put_object({"bucket", key}, gpu.span());
      return has(gpu, i) && holds(s3, key, gpu.bytes) && mock_context() == kNoContext;
    });
  }
  wait_until([&] { return StagePool::get().waiting() == threads.size(); });
  stages.resize(kMaxStages - 3);
  for (std::future<bool>& thread : threads) CHECK(thread.get());
  stages.clear();
  check_at_rest();
}

TEST_CASE("stages go to those who wait for them in turn, and none is spare meanwhile") {
  StagePool& pool = StagePool::get();
  auto stages = take_stages(kMaxStages);
  CHECK(!pool.try_take());
  std::array<std::future<StagePool::Held>, 3> waiters;
  for (size_t i = 0; i < waiters.size(); ++i) {
    waiters[i] = std::async(std::launch::async, [&pool] { return pool.take({}); });
    wait_until([&] { return pool.waiting() == i + 1; });
  }
  for (size_t i = 0; i < waiters.size(); ++i) {
    stages[i].reset();
    CHECK(!pool.try_take());
    stages[i] = waiters[i].get();
    CHECK(pool.waiting() == waiters.size() - i - 1);
  }
  CHECK_THROWS_WITH(RegisteredMemory(stages[0]->bytes()), has_text("registered already"));
}

TEST_CASE_METHOD(GpuRig, "a forked child is refused GPU memory, and its parent goes on") {
  OnGpu gpu(100);
  const Reader reader = s3.open({"bucket", "weights"});
  reader.read(0, gpu.span());
  const pid_t child = fork();
  if (child == 0) {
    const Client own = gateway.client(Path::gateway);
    const Error error = error_of([&] { own.get_object({"bucket", "weights", 0, 100}, gpu.span()); });
    _exit(error.kind() == ErrorKind::gpu && std::strstr(error.what(), "forked") != nullptr ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  reader.read(1, gpu.span());
  CHECK(has(gpu, 1));
}

}  // namespace
}  // namespace crowfly::test
