#include "sidecar/cache/node_cache.h"

#include <cstring>

#include "sdk/engine/countdown.h"

namespace crowfly::sidecar {
namespace {

using engine::Fault;

prometheus::Family<prometheus::Counter>& counters(prometheus::Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

bool is_fault(const std::exception_ptr& error, Fault fault) {
  return error && engine::error_in(error).fault() == fault;
}

}  // namespace

struct NodeCache::Job {
  Job(const engine::StoredRead& wanted, const Origins& from, engine::Done done)
      : read(wanted),
        origins(from),
        home(origins.peers != nullptr ? origins.peers->home_of(read.range) : nullptr),
        entries(ChunkKey::count_in(read.range)),
        countdown(entries, std::move(done)) {}

  ChunkKey key(size_t entry) const { return ChunkKey::of(read.range, entry); }
  std::span<std::byte> place(size_t entry) const { return read.into.subspan(entry * kEntryBytes, key(entry).bytes); }

  engine::StoredRead part(size_t first, size_t end) const {
    engine::StoredRead part = read;
    part.into = {place(first).begin(), place(end - 1).end()};
    part.range.offset += first * kEntryBytes;
    part.range.bytes = part.into.size();
    return part;
  }

  bool may_wait_for(const Job& leader) const {
    return (leader.read.fails_fast || !read.fails_fast) && (origins.peers != nullptr || !leader.home);
  }

  const engine::StoredRead read;
  const Origins origins;
  const std::shared_ptr<engine::ChunkCache> home;  // Null if that is this node.
  const size_t entries;
  engine::Countdown countdown;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

NodeCache::NodeCache(const CacheOptions& options, prometheus::Registry& registry)
    : read_bytes_(
          counters(registry, "crowfly_sidecar_read_bytes_total", "Stored bytes read, by where they came from.")),
      discarded_(counters(registry, "crowfly_sidecar_discarded_reads_total",
                          "Reads whose bytes failed their checksums, and were read again from the devices.")
                     .Add({})),
      disk_written_(
          counters(registry, "crowfly_sidecar_disk_written_bytes_total", "Bytes cached on the local drive.").Add({})),
      memory_used_(prometheus::BuildGauge()
                       .Name("crowfly_sidecar_cached_bytes")
                       .Help("Bytes cached in memory.")
                       .Register(registry)
                       .Add({})),
      memory_(options.memory_bytes) {
  if (options.folder.empty()) return;
  disk_.emplace(options.folder, options.disk_bytes);
  disk_queue_.emplace(std::bind_front(&NodeCache::write_to_disk, this));
}

void NodeCache::fetch(const engine::StoredRead& read, const Origins& origins, engine::Done done) {
  if (read.into.size() > layout::kMaxTransferBytes) return origins.devices.read_stored(read, std::move(done));
  const auto job = std::make_shared<Job>(read, origins, std::move(done));
  if (read.stop.stop_possible()) {
    job->on_stop.emplace(read.stop, [this, weak = std::weak_ptr(job)] {
      if (const JobPtr stopped = weak.lock()) stop_waiting(stopped);
    });
  }
  start(job, (1U << job->entries) - 1);
}

void NodeCache::start(const JobPtr& job, Entries wanted) {
  std::array<MemoryCache::EntryPtr, Entries().size()> hits;
  Entries missing;
  std::unique_lock lock(mutex_);
  for (size_t entry = 0; entry < job->entries; ++entry) {
    if (!wanted[entry]) continue;
    hits[entry] = memory_.find(job->key(entry));
    if (hits[entry]) continue;
    const auto [flight, is_new] = flights_.try_emplace(job->key(entry), Flight{job.get()});
    if (!is_new && job->may_wait_for(*flight->second.leader) && !job->read.stop.stop_requested()) {
      flight->second.waiters.push_back({job, entry});
    } else {
      missing.set(entry);
    }
  }
  lock.unlock();

  if (missing.any() && disk_queue_) {
    disk_queue_->run([this, job, missing] { read_disk(job, missing); });
  } else {
    read_origins(job, missing, job->home.get());
  }
  for (size_t entry = 0; entry < job->entries; ++entry) {
    if (!hits[entry]) continue;
    memory_.copy(*std::exchange(hits[entry], nullptr), job->place(entry));
    from_memory_.Increment(job->key(entry).bytes);
    job->countdown.end_step(nullptr);
  }
}

void NodeCache::read_disk(const JobPtr& job, Entries wanted) {
  Entries found;
  for (size_t entry = 0; entry < job->entries; ++entry) {
    found[entry] = wanted[entry] && disk_->read(job->key(entry), job->place(entry));
    if (found[entry]) from_disk_.Increment(job->key(entry).bytes);
  }
  read_origins(job, wanted & ~found, job->home.get());
  land(job, found, nullptr, /*is_on_disk=*/true);
}

// One read for each run of neighbours.
void NodeCache::read_origins(const JobPtr& job, Entries wanted, engine::ChunkCache* home) {
  for (size_t first = 0; first < job->entries; ++first) {
    Entries run;
    size_t end = first;
    for (; end < job->entries && wanted[end]; ++end) run.set(end);
    if (run.none()) continue;
    const engine::StoredRead part = job->part(std::exchange(first, end), end);
    auto arrived = [this, job, run, bytes = part.range.bytes,
                    is_peer = home != nullptr](const std::exception_ptr& error) {
      if (is_peer && is_fault(error, Fault::uncached)) return read_origins(job, run, nullptr);
      if (!error) (is_peer ? from_peers_ : from_devices_).Increment(bytes);
      land(job, run, error, /*is_on_disk=*/false);
    };
    home != nullptr ? home->fetch(part, std::move(arrived))
                    : job->origins.devices.read_stored(part, std::move(arrived));
  }
}

void NodeCache::land(const JobPtr& job, Entries entries, const std::exception_ptr& error, bool is_on_disk) {
  std::vector<std::pair<size_t, Waiter>> waiters;
  for (size_t entry = 0; entry < job->entries; ++entry) {
    if (!entries[entry]) continue;
    const ChunkKey key = job->key(entry);
    // Before the flight ends, so that no reader finds neither.
    if (!error) memory_.insert(key, job->place(entry));
    if (!error && disk_queue_ && !is_on_disk) disk_queue_->write_behind(key);
    const std::lock_guard lock(mutex_);
    const auto flight = flights_.find(key);
    if (flight == flights_.end() || flight->second.leader != job.get()) continue;
    for (Waiter& waiter : flight->second.waiters) waiters.emplace_back(entry, std::move(waiter));
    flights_.erase(flight);
  }
  memory_used_.Set(static_cast<double>(memory_.used_bytes()));

  std::map<JobPtr, Entries> more_patient;
  for (const auto& [entry, waiter] : waiters) {
    if (is_fault(error, Fault::cancelled) || (error && job->read.fails_fast && !waiter.job->read.fails_fast)) {
      more_patient[waiter.job].set(waiter.entry);
      continue;
    }
    if (!error) {
      const std::span<std::byte> place = waiter.job->place(waiter.entry);
      std::memcpy(place.data(), job->place(entry).data(), place.size());
      from_memory_.Increment(static_cast<double>(place.size()));
    }
    waiter.job->countdown.end_step(error);
  }
  for (const auto& [other, wanted] : more_patient) start(other, wanted);
  for (size_t ended = 0; ended < entries.count(); ++ended) job->countdown.end_step(error);
}

void NodeCache::stop_waiting(const JobPtr& job) {
  size_t ended = 0;
  std::unique_lock lock(mutex_);
  for (size_t entry = 0; entry < job->entries; ++entry) {
    const auto flight = flights_.find(job->key(entry));
    if (flight == flights_.end()) continue;
    ended += std::erase_if(flight->second.waiters, [&job](const Waiter& waiter) { return waiter.job == job; });
  }
  lock.unlock();
  for (; ended > 0; --ended) {
    job->countdown.end_step(
        std::make_exception_ptr(engine::Error(Fault::cancelled, job->read.range.device, "cancelled")));
  }
}

void NodeCache::discard(const engine::ChunkRange& range, PeerChooser* peers) {
  discarded_.Increment();
  for (size_t entry = 0; entry < ChunkKey::count_in(range); ++entry) {
    const ChunkKey key = ChunkKey::of(range, entry);
    memory_.erase(key);
    if (disk_queue_) disk_queue_->run([this, key] { disk_->erase(key); });
  }
  if (const auto home = peers != nullptr ? peers->home_of(range) : nullptr) home->discard(range);
}

void NodeCache::write_to_disk(const ChunkKey& key) {
  std::array<std::byte, kEntryBytes> room;
  const auto bytes = std::span(room).first(key.bytes);
  MemoryCache::EntryPtr entry = memory_.find(key, /*counts_as_use=*/false);
  if (!entry) return;
  memory_.copy(*std::exchange(entry, nullptr), bytes);
  if (disk_->write(key, bytes)) disk_written_.Increment(key.bytes);
}

}  // namespace crowfly::sidecar
