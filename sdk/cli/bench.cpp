#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>
#include <random>
#include <utility>

#include "platform/random.h"
#include "platform/text.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/interrupt.h"
#include "sdk/cli/jobs.h"
#include "sdk/cli/latencies.h"
#include "sdk/cli/location.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kMaxBufferBytes = uint64_t{16} << 30;
constexpr size_t kMaxExistingObjects = 1'000'000;
constexpr unsigned kSetUpThreads = 16;

struct Tally {
  Latencies latencies;
  uint64_t bytes = 0;
  uint64_t keys = 0;  // Listed, or moved in batches.
  std::string transport;
};

struct Cost {
  double cores = 0;  // Of this process.
  uint64_t requests = 0;
  uint64_t hedged_bytes = 0;
};

// One timed operation. Each thread has its own.
using Step = std::function<void(Tally&)>;

std::vector<std::byte> random_bytes(size_t count) {
  std::mt19937_64 random(std::random_device{}());
  std::vector<std::byte> bytes(count);
  for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, count - at));
  }
  return bytes;
}

struct Buffer {
  explicit Buffer(size_t count) : bytes(engine::aligned_bytes(count)), registered({bytes.get(), count}) {}

  const engine::AlignedBytes bytes;
  const RegisteredMemory registered;
};

Location private_folder(const Location& within) {
  return within.as_folder().with("crowfly-bench-" + platform::to_hex(platform::random_bytes(8)) + '/');
}

class Bench {
 public:
  Bench(const Client& client, Console& console, const BenchOptions& options)
      : client_(client),
        console_(console),
        options_(options),
        lists_(options.work == "list"),
        size_(options.size.value_or(lists_ ? 1 : 32 << 20)),
        concurrency_(options.concurrency.value_or(lists_ ? 1 : 4)),
        place_(options.existing ? Location::parse(options.url) : private_folder(Location::parse(options.url))) {}

  void run() {
    if (options_.existing) {
      find_objects();
    } else {
      check_memory();
      client_.list_objects({.bucket = place_.bucket, .prefix = place_.key, .stop = stop_});
      payload_ = random_bytes(size_);
      registered_payload_.emplace(payload_);
      made_objects_ = true;
      if (options_.work != "put")
        make_objects(options_.objects.value_or(lists_ ? 10'000 : concurrency_ * std::max(1U, options_.batch)));
    }
    measure();
  }

  void clean_up() {
    if (!made_objects_) return;
    bool has_versions = false;
    delete_beneath(client_, place_, [&](const DeleteObjectsRequest&, const DeleteObjectsResult& result) {
      has_versions |= std::ranges::any_of(result.deleted, &DeleteObjectsResult::Deleted::delete_marker);
      tell_failures(result);
    });
    if (!has_versions) return;
    for_each_version_page(client_, {place_.bucket, place_.key}, [this](const ListVersionsResult& page) {
      DeleteObjectsRequest request{.bucket = place_.bucket};
      for (const ListedVersion& version : page.versions) request.objects.push_back({version.key, version.version_id});
      tell_failures(client_.delete_objects(request));
    });
  }

  std::string url() const { return place_.url(); }

 private:
  void tell_failures(const DeleteObjectsResult& result) {
    for (const auto& failure : result.failures) {
      console_.fail(
          Error(ErrorKind::service, "could not delete " + failure.key + ": " + failure.message, failure.code));
    }
  }

  void check_memory() const {
    if (size_ > kMaxBufferBytes / (options_.work == "get" ? concurrency_ * std::max(1U, options_.batch) + 1 : 1)) {
      throw UsageError("the buffers would take over 16 GiB; use smaller objects, or less concurrency");
    }
  }

  std::string key(uint64_t number) const { return fmt::format("{}{:09}", place_.key, number); }

  void find_objects() {
    size_ = 0;
    std::mt19937_64 random(std::random_device{}());
    for_each_page(client_, {.bucket = place_.bucket, .prefix = place_.key, .stop = stop_}, [&](const ListResult& page) {
      for (const ListedObject& object : page.objects) {
        if (!lists_) sample({object.key, object.size}, random);
        size_ = std::max(size_, object.size);
        ++object_count_;
      }
    });
    if (object_count_ == 0) throw nothing_listed(url());
    if (!lists_) check_memory();
  }

  // Keeps an even sample of the keys, in a random order.
  void sample(ListedObject object, std::mt19937_64& random) {
    const uint64_t place = random() % (object_count_ + 1);
    if (objects_.size() < kMaxExistingObjects) {
      objects_.push_back(std::move(object));
      std::swap(objects_[place], objects_.back());
    } else if (place < objects_.size()) {
      objects_[place] = std::move(object);
    }
  }

  void make_objects(unsigned count) {
    Jobs jobs(kSetUpThreads);
    for (; object_count_ < count; ++object_count_) {
      if (!lists_) objects_.push_back({key(object_count_), size_});
      jobs.add([this, name = key(object_count_)] {
        client_.put_object({.bucket = place_.bucket, .key = name, .stop = stop_}, payload_);
      });
    }
    jobs.finish();
  }

  Step get_step() {
    const auto memory = std::make_shared<Buffer>(size_);
    return [this, memory, checked = options_.existing](Tally& tally) mutable {
      const std::span buffer(memory->bytes.get(), size_);
      const ListedObject& object = objects_[turn_++ % objects_.size()];
      const GetResult result = client_.get_object({.bucket = place_.bucket, .key = object.key, .stop = stop_}, buffer);
      if (result.bytes != object.size || (!std::exchange(checked, true) && !std::ranges::equal(buffer, payload_))) {
        throw Error(ErrorKind::corrupt, Location{place_.bucket, object.key}.url() + ": other bytes came back");
      }
      tally.bytes += result.bytes;
      tally.transport = result.route.transport;
    };
  }

  Step batch_step() {
    const uint64_t stride = (size_ + 63) / 64 * 64;
    const auto memory = std::make_shared<Buffer>(stride * options_.batch);
    ListRequest request{.bucket = place_.bucket, .prefix = place_.key, .stop = stop_};
    return
        [this, stride, memory, request, page = std::optional<ObjectBatch>(), next = size_t{0}](Tally& tally) mutable {
          if (!page || next == page->size()) {
            ListedBatch listed = client_.list_batch(request);
            request.continuation_token = std::move(listed.next_continuation_token);
            page = std::move(listed.batch);
            next = 0;
          }
          std::vector<ObjectRead> reads;
          for (; next < page->size() && reads.size() < options_.batch; ++next) {
            const uint64_t size = page->object(next).size;
            if (size > size_) throw Error(ErrorKind::service, url() + ": an object has grown meanwhile");
            reads.push_back({next, {memory->bytes.get() + reads.size() * stride, size}});
            tally.bytes += size;
          }
          page->read_async(reads, stop_).wait();
          tally.keys += reads.size();
        };
  }

  Step make_step() {
    if (lists_) return list_step();
    if (options_.work == "put") return options_.batch > 0 ? put_batch_step() : put_step();
    return options_.batch > 0 ? batch_step() : get_step();
  }

  Step put_batch_step() {
    return [this](Tally& tally) {
      PutObjectsRequest request{place_.bucket, std::vector<ObjectToPut>(options_.batch), stop_};
      uint64_t turn = turn_.fetch_add(options_.batch);
      for (ObjectToPut& object : request.objects) object = {key_to_put(turn++), payload_};
      tally.transport = client_.put_objects(request).front().route.transport;
      tally.bytes += size_ * options_.batch;
      tally.keys += options_.batch;
    };
  }

  std::string key_to_put(uint64_t turn) const { return key(options_.objects ? turn % *options_.objects : turn); }

  Step put_step() {
    return [this](Tally& tally) {
      const PutResult result =
          client_.put_object({.bucket = place_.bucket, .key = key_to_put(turn_++), .stop = stop_}, payload_);
      tally.bytes += result.bytes;
      tally.transport = result.route.transport;
    };
  }

  Step list_step() {
    ListRequest request{.bucket = place_.bucket, .prefix = place_.key, .stop = stop_};
    return [this, request, seen = uint64_t{0}](Tally& tally) mutable {
      const ListResult page = client_.list_objects(request);
      tally.keys += page.objects.size();
      seen += page.objects.size();
      request.continuation_token = page.next_continuation_token;
      if (request.continuation_token.empty() && std::exchange(seen, 0) != object_count_) {
        throw Error(ErrorKind::protocol, fmt::format("{}: a listing did not have its {} keys", url(), object_count_));
      }
    };
  }

  // Runs every thread's step over and over, at least once, until the deadline or the first error.
  std::vector<Tally> race(std::vector<Step>& steps, Clock::time_point deadline) {
    std::vector<Tally> tallies(steps.size());
    std::atomic<bool> failed = false;
    Jobs jobs(concurrency_);
    for (size_t i = 0; i < steps.size(); ++i) {
      jobs.add([&failed, deadline, &step = steps[i], &tally = tallies[i]] {
        try {
          auto now = Clock::now();
          do {
            const auto began = now;
            step(tally);
            now = Clock::now();
            tally.latencies.add(now - began);
          } while (now < deadline && !failed);
        } catch (...) {
          failed = true;
          throw;
        }
      });
    }
    jobs.finish();
    return tallies;
  }

  void measure() {
    std::vector<Step> steps(concurrency_);
    for (Step& step : steps) step = make_step();
    race(steps, Clock::now());  // Connects, and is not counted.

    const Stats before = client_.stats();
    const auto started = Clock::now();
    const std::clock_t cpu_before = std::clock();
    const std::vector<Tally> tallies = race(steps, started + options_.duration);
    const double seconds = std::chrono::duration<double>(Clock::now() - started).count();
    const Stats after = client_.stats();
    const Cost cost{static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC / seconds,
                    after.requests - before.requests, after.hedged_bytes - before.hedged_bytes};
    if (after.retries != before.retries) {
      throw Error(ErrorKind::service, fmt::format("{} requests failed and were sent again, so there is no figure; "
                                                  "--verbose shows why",
                                                  after.retries - before.retries));
    }
    Tally total;
    for (const Tally& tally : tallies) {
      total.latencies.add(tally.latencies);
      total.bytes += tally.bytes;
      total.keys += tally.keys;
      total.transport = std::max(total.transport, tally.transport);
    }
    if (total.transport.empty())
      total.transport = after.sidecar_bytes > 0 ? "sidecar"
                        : after.tcp_bytes > 0   ? "tcp"
                        : after.rdma_bytes > 0  ? "rdma"
                                                : "kernel";
    const bool direct =
        after.direct_read_bytes + after.direct_write_bytes > before.direct_read_bytes + before.direct_write_bytes;
    const bool plain =
        after.gateway_read_bytes + after.gateway_write_bytes > before.gateway_read_bytes + before.gateway_write_bytes;
    report(total, cost, seconds, !direct ? "gateway" : plain ? "mixed" : "direct");
  }

  void report(const Tally& total, const Cost& cost, double seconds, std::string_view path) {
    const Latencies& latencies = total.latencies;
    const auto rate = [seconds](uint64_t count) { return static_cast<double>(count) / seconds; };
    Record record;
    record.text("work", options_.work).text("path", path);
    if (path == "direct") record.text("transport", total.transport);
    record.count("size", size_).count("concurrency", concurrency_).real("seconds", seconds);
    record.count("operations", latencies.count()).real("operations_per_second", rate(latencies.count()));
    record.count(lists_ ? "keys" : "bytes", lists_ ? total.keys : total.bytes);
    record.real(lists_ ? "keys_per_second" : "bytes_per_second", rate(lists_ ? total.keys : total.bytes));
    if (options_.batch > 0) record.count("objects", total.keys).real("objects_per_second", rate(total.keys));
    record.real("cores", cost.cores).count("requests", cost.requests).count("hedged_bytes", cost.hedged_bytes);
    Record percentiles;
    std::string latency_text = "latency";
    for (const unsigned percent : {50, 90, 99, 100}) {
      const std::string name = percent == 100 ? "max" : fmt::format("p{}", percent);
      percentiles.real(name, latencies.milliseconds(percent));
      latency_text += fmt::format("  {} {:.2f} ms", name, latencies.milliseconds(percent));
    }
    const std::string way = path == "mixed"
                                ? "on both paths"
                                : route_text({path == "direct" ? Path::direct : Path::gateway, total.transport});
    const std::string what = lists_ ? fmt::format("{} keys", object_count_) : size_text(size_) + " objects";
    const std::string speed =
        lists_ ? fmt::format("{:.0f} keys/s", rate(total.keys)) : fmt::format("{:.1f} MB/s", rate(total.bytes) / 1e6);
    console_.answer(
        {fmt::format("{} of {}, {} at once, for {:.1f} s, {}", options_.work, what, concurrency_, seconds, way),
         fmt::format("{}, {:.1f} {}/s", speed, rate(options_.batch > 0 ? total.keys : latencies.count()),
                     options_.batch > 0 ? "objects" : "operations"),
         latency_text, fmt::format("it took {:.2f} cores here, and {} requests", cost.cores, cost.requests)},
        record.record("latency_ms", percentiles));
  }

  const Client& client_;
  Console& console_;
  const BenchOptions& options_;
  const bool lists_;
  uint64_t size_;
  const unsigned concurrency_;
  const Location place_;
  Interrupt interrupt_;
  const std::stop_token stop_ = interrupt_.token();
  std::vector<std::byte> payload_;
  std::optional<RegisteredMemory> registered_payload_;
  std::vector<ListedObject> objects_;
  uint64_t object_count_ = 0;
  bool made_objects_ = false;
  std::atomic<uint64_t> turn_ = 0;
};

}  // namespace

void bench(const Client& client, Console& console, const BenchOptions& options) {
  if (options.existing && options.work == "put") throw UsageError("--existing does not go with put");
  if (options.batch > 0 && options.work == "list") throw UsageError("--batch does not go with list");
  if (options.work == "put" && options.objects.value_or(options.batch) < options.batch) {
    throw UsageError("--objects must be at least --batch");
  }
  Bench measurement(client, console, options);
  std::exception_ptr failure;
  try {
    measurement.run();
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    measurement.clean_up();
  } catch (const Error& error) {
    console.fail(
        Error(error.kind(), "objects may be left in " + measurement.url() + ": " + error.what(), error.code()));
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace crowfly::cli
