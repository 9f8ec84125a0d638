// crowfly-fork-driver BUCKET CHILDREN TRANSPORT: forks while other threads read, write and connect. Each child makes a
// client of its own, and reads and writes. It exits with 0 if every byte was right and went by that transport.

#include <crowfly/client.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <thread>

namespace {

constexpr unsigned kChildPatienceSeconds = 120;

struct Job {
  std::string bucket;
  std::string transport;
  std::vector<std::byte> bytes = std::vector<std::byte>(200'000);
};

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

// Ends the process if the work throws.
template <class Work>
void must(const char* who, const Work& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    std::cerr << who << ": " << error.what() << '\n';
    _exit(1);
  }
}

crowfly::Client new_client() {
  crowfly::Config config = crowfly::Config::from_environment();
  config.path = crowfly::Path::direct;
  config.connect_timeout = std::chrono::minutes(1);
  config.max_attempts = 1;  // So that no harm to a connection is hidden.
  return crowfly::Client(config);
}

void read(const crowfly::Client& s3, const Job& job, const std::string& key) {
  std::vector<std::byte> found(job.bytes.size());
  const crowfly::GetResult result = s3.get_object({job.bucket, key}, found);
  require(result.route.transport == job.transport, "a read went by " + result.route.transport);
  require(std::memcmp(found.data(), job.bytes.data(), found.size()) == 0, "a read gave other bytes");
}

void write_and_read(const crowfly::Client& s3, const Job& job, const std::string& key) {
  s3.put_object({job.bucket, key}, job.bytes);
  read(s3, job, key);
}

int count_connections() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    count += std::filesystem::read_symlink(entry).string().starts_with("socket:") ? 1 : 0;
  }
  return count;
}

void fork_children(const Job& job, int children, int connections_at_start) {
  for (int started = 0; started < children; ++started) {
    const pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0) {
      alarm(kChildPatienceSeconds);
      must("a child", [&] {
        require(count_connections() == connections_at_start, "it has its parent's connections");
        write_and_read(new_client(), job, "child");
      });
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    require(status == 0, "child " + std::to_string(started) + " ended with status " + std::to_string(status));
  }
}

void run(const Job& job, int children) {
  const int connections_at_start = count_connections();
  write_and_read(new_client(), job, "first");
  fork_children(job, 1, connections_at_start);  // With no connection open.

  const crowfly::Client shared = new_client();
  std::atomic<bool> done = false;
  std::vector<std::jthread> threads;
  const auto repeat = [&](const std::function<void()>& work) {
    threads.emplace_back([&done, work] {
      do must("the parent", work);
      while (!done);
    });
  };
  repeat([&] { read(shared, job, "first"); });
  repeat([&] { write_and_read(shared, job, "parent"); });
  repeat([&] { std::jthread([&] { must("the parent", [&] { read(new_client(), job, "first"); }); }); });
  must("forking", [&] { fork_children(job, children, connections_at_start); });
  done = true;
}

}  // namespace

int main(int count, char** words) {
  must("crowfly-fork-driver", [&] {
    require(count == 4, "give a bucket, a number of children, and rdma, tcp or sidecar");
    Job job{words[1], words[3]};
    for (size_t at = 0; at < job.bytes.size(); ++at) job.bytes[at] = static_cast<std::byte>(at % 251);
    run(job, std::stoi(words[2]));
  });
}
