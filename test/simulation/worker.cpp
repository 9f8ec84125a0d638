#include "test/simulation/worker.h"

#include <algorithm>
#include <thread>

#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

using Kind = Operation::Kind;

constexpr std::byte kPoison{0xDB};
constexpr size_t kBuffersWatched = 4;

Attributes naming(Value value) { return {.metadata = {{"value", std::to_string(value)}}}; }
bool is_impossible(const Error& error) {
  return error.kind() == ErrorKind::protocol || error.kind() == ErrorKind::invalid_argument;
}
Value value_in(const ObjectInfo& info) { return std::stoull(info.attributes.metadata.at("value")); }

}  // namespace

Worker::Worker(Client client, const Config& config, Time lease, Ledger& ledger)
    : client_(std::move(client)), config_(config), lease_(lease), ledger_(ledger) {}

void Worker::do_something() {
  static constexpr void (Worker::* kChoices[])(const std::string&) = {
      &Worker::get,          &Worker::get,     &Worker::get,  &Worker::get_range, &Worker::read_slowly,
      &Worker::read_batch,   &Worker::put,     &Worker::put,  &Worker::put,       &Worker::stream,
      &Worker::put_in_parts, &Worker::put_two, &Worker::copy, &Worker::remove};
  std::stop_source stop;
  stop_ = stop.get_token();
  std::jthread canceller;
  if (one_in(20)) {
    canceller = std::jthread([&stop] {
      sleep_for(random_time(0s, 10ms));
      stop.request_stop();
    });
  }
  try {
    (this->*one_of(kChoices))(any_key(one_in(4)));
    count("call succeeded");
  } catch (const Error& error) {
    trace(error.what());
    count("call failed as " + error.code());
    if (is_impossible(error)) fail("unexpected error", error.what());
  }
  stop_ = {};
  take_back_buffers();
}

void Worker::get(const std::string& key) {
  const Time began = start_of_read();
  Bytes bytes;
  const auto result = find(key, [&] {
    return client_.get_object(
        {.bucket = bucket_of(key), .key = key, .stop = stop_},
        [&bytes](std::span<const std::byte> more) { bytes.insert(bytes.end(), more.begin(), more.end()); });
  });
  if (!result) return;
  const Value value = ledger_.payloads.identify(bytes);
  if (value != value_in(result->info)) fail("wrong bytes", key + " came with the bytes of another version");
  note_read(key, value, began);
}

void Worker::get_range(const std::string& key) {
  const Time began = start_of_read();
  const auto buffer = lend(Bytes(1 + random_below(300 << 10)));
  const GetRequest request{
      .bucket = bucket_of(key), .key = key, .offset = random_below(8), .length = buffer.size(), .stop = stop_};
  const auto result = find(key, [&] { return client_.get_object(request, buffer); });
  if (!result) return;
  ledger_.payloads.verify(value_in(result->info), request.offset, buffer.first(result->bytes));
  note_read(key, value_in(result->info), began);
}

void Worker::read_slowly(const std::string& key) {
  const Time began = start_of_read();
  const auto reader = find(key, [&] { return client_.open({.bucket = bucket_of(key), .key = key, .stop = stop_}); });
  if (!reader) return;
  const Value value = value_in(reader->info());
  note_read(key, value, began);
  const size_t size = ledger_.payloads.size_of(value);
  for (int reads = 0; reads < 3; ++reads) {
    if (one_in(4)) reader->prefetch(size / 2, size / 3);
    sleep_for(random_time(0s, one_in(4) ? 2 * lease_ : lease_ / 5));
    const size_t offset = random_below(size);
    const ReadRange range{offset, lend(Bytes(1 + random_below(size - offset)))};
    reader->read_async({&range, 1}, stop_).wait();
    ledger_.payloads.verify(value, offset, range.buffer);
  }
}

void Worker::read_batch(const std::string& key) {
  const Time began = start_of_read();
  const std::vector keys{key, any_key(is_cached(key)), any_key(is_cached(key))};
  const ObjectBatch batch = client_.open_batch({bucket_of(key), keys, stop_});
  const Time ended = now();
  for (size_t index = 0; index < keys.size(); ++index) {
    if (batch.object(index).etag.empty()) {
      note_read(keys[index], kAbsent, began, ended);
      continue;
    }
    sleep_for(random_time(0s, one_in(6) ? 2 * lease_ : lease_ / 10));
    const auto buffer = lend(Bytes(batch.object(index).size));
    if (const ObjectRead whole{index, buffer}; one_in(2)) {
      batch.read_async({&whole, 1}, stop_).wait();
    } else {
      batch.open(index).read(0, buffer);
    }
    note_read(keys[index], ledger_.payloads.identify(buffer), began, ended);
  }
}

void Worker::put(const std::string& key) {
  const Value value = ledger_.payloads.add();
  const bool creates = one_in(6);
  const PutRequest request{bucket_of(key), key, naming(value), Conditions{.if_none_match = creates ? "*" : ""}, {}, {},
                           stop_};
  write(key, creates ? Kind::create : Kind::write, value,
        [&] { return client_.put_object(request, lend(ledger_.payloads.bytes_of(value))).route.path == Path::direct; });
}

void Worker::put_two(const std::string& key) {
  const std::string& other = any_key(is_cached(key));
  if (other == key) return;
  const std::array values{ledger_.payloads.add(), ledger_.payloads.add()};
  PutObjectsRequest request{.bucket = bucket_of(key), .stop = stop_};
  request.objects.push_back({key, lend(ledger_.payloads.bytes_of(values[0])), naming(values[0])});
  request.objects.push_back({other, lend(ledger_.payloads.bytes_of(values[1])), naming(values[1])});
  std::vector<PutResult> results;
  write(key, Kind::write, values[0], [&] {
    write(other, Kind::write, values[1], [&] {
      try {
        results = client_.put_objects(request);
      } catch (const Error& error) {
        if (is_impossible(error)) throw;
        throw Error(ErrorKind::outcome_unknown, error.what());  // Either may have been stored.
      }
      return results[1].route.path == Path::direct;
    });
    if (results[0].route.path == Path::direct && !results[0].headers.contains("server")) count("batch committed");
    return results[0].route.path == Path::direct;
  });
}

void Worker::stream(const std::string& key) {
  const Value value = ledger_.payloads.add();
  const auto bytes = lend(ledger_.payloads.bytes_of(value));
  const size_t middle = random_below(bytes.size());
  Writer writer =
      client_.open_writer({.bucket = bucket_of(key), .key = key, .attributes = naming(value), .stop = stop_});
  writer.write(bytes.first(middle));
  sleep_for(random_time(0s, one_in(4) ? 2 * lease_ : 0s));
  writer.write(bytes.subspan(middle));
  if (one_in(8)) return writer.abort();
  write(key, Kind::write, value, [&] { return writer.commit().route.path == Path::direct; });
}

void Worker::put_in_parts(const std::string& key) {
  const Value value = ledger_.payloads.add();
  const MultipartUpload upload = client_.create_multipart_upload({bucket_of(key), key, naming(value)});
  ledger_.uploads.push_back(upload);
  const Part part = client_.upload_part({upload, 1, stop_}, lend(ledger_.payloads.bytes_of(value)));
  write(key, Kind::write, value, [&] {
    client_.complete_multipart_upload({upload, {part}});
    return false;
  });
}

void Worker::copy(const std::string& key) {
  const std::string& source = any_key(one_in(4));
  const Time began = start_of_read();
  const auto info = find(source, [&] { return client_.head_object({bucket_of(source), source}); });
  if (!info) return;
  note_read(source, value_in(*info), began);
  if (source == key) return;
  write(key, Kind::write, value_in(*info), [&] {
    client_.copy_object({bucket_of(source), source, bucket_of(key), key, {}, Conditions{.if_match = info->etag}});
    return false;
  });
}

void Worker::remove(const std::string& key) {
  write(key, Kind::write, kAbsent, [&] {
    client_.delete_object({bucket_of(key), key});
    return false;
  });
}

const std::string& Worker::any_key(bool in_cache) const {
  const auto& all = ledger_.histories;
  const auto ordinary = std::ranges::find_if(all, [](const auto& entry) { return !is_cached(entry.first); });
  if (in_cache) return std::next(all.begin(), random_below(std::distance(all.begin(), ordinary)))->first;
  // The first are busy, and the last keep their objects long enough for faults to reach them.
  return std::next(ordinary, random_below(one_in(5) ? std::distance(ordinary, all.end()) : 4))->first;
}

Time Worker::start_of_read() const { return config_.consistency == Consistency::cached ? now() - lease_ : now(); }

void Worker::note_read(const std::string& key, Value value, Time began, Time ended) {
  if (value == kAbsent && is_cached(key)) return count("cache miss");  // Which is always allowed.
  trace(key + ": " + ledger_.histories[key].emplace_back(Operation{Kind::read, value, began, ended}).text());
}

template <class Call>
auto Worker::find(const std::string& key, const Call& call) -> std::optional<decltype(call())> {
  const Time began = start_of_read();
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() != "NoSuchKey" && error.code() != "NotFound") throw;
    note_read(key, kAbsent, began);
    return std::nullopt;
  }
}

void Worker::write(const std::string& key, Kind kind, Value value, const std::function<bool()>& call) {
  // An eviction, at any time or never.
  if (is_cached(key) && value != kAbsent)
    ledger_.histories[key].push_back({Kind::write, kAbsent, now(), {}, config_.max_attempts});
  // As it will stand if this process is killed.
  Operation& operation = ledger_.histories[key].emplace_back(Operation{kind, value, now(), {}, config_.max_attempts});
  trace(key + ": " + operation.text());
  const uint64_t retries_before = client_.stats().retries;
  try {
    const bool was_direct = call();
    const uint64_t retries = was_direct ? 0 : client_.stats().retries - retries_before;
    operation.loose_writes = std::min<uint64_t>(retries, config_.max_attempts - 1);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::outcome_unknown) throw;
    operation.loose_writes = 0;  // Any other error says that nothing was changed.
    if (kind != Kind::create || error.code() != "PreconditionFailed") throw;
    operation.kind = Kind::refused_create;
  }
  operation.ended = now();
  trace(key + ": " + operation.text());
}

std::span<std::byte> Worker::lend(Bytes bytes) { return lent_.emplace_back(std::move(bytes)); }

void Worker::take_back_buffers() {
  for (; !lent_.empty(); lent_.pop_front()) {
    std::ranges::fill(returned_.emplace_back(std::move(lent_.front())), kPoison);
  }
  for (; returned_.size() > kBuffersWatched; returned_.pop_front()) {
    if (std::ranges::count(returned_.front(), kPoison) == std::ssize(returned_.front())) continue;
    fail("buffer touched", "a buffer was written after its call had returned");
  }
}

}  // namespace crowfly::simulation
