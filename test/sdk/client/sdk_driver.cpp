// Makes the SDK calls that a test in another language asks for, on the direct path, with one long-lived client.
// Each line of input is a call, and each line of output its answer, as JSON. Bytes travel in the file that a call
// names.

#include <crowfly/client.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

namespace crowfly {
namespace {

using Json = nlohmann::json;
using std::chrono::seconds;

class Arguments {
 public:
  explicit Arguments(Json fields) : fields_(std::move(fields)) {}

  bool has(const char* name) const { return fields_.contains(name); }
  const Json& at(const char* name) const { return fields_.at(name); }
  std::string text(const char* name) const { return fields_.value(name, ""); }
  bool flag(const char* name) const { return fields_.value(name, false); }
  uint64_t number(const char* name, uint64_t otherwise = 0) const { return fields_.value(name, otherwise); }
  Tags pairs(const char* name) const { return fields_.value(name, Tags{}); }

  Conditions conditions() const { return {text("if_match"), text("if_none_match")}; }
  Conditions source_conditions() const { return {text("source_if_match"), text("source_if_none_match")}; }
  ObjectRequest object() const { return {text("bucket"), text("key"), conditions(), text("version")}; }
  MultipartUpload upload() const { return {text("bucket"), text("key"), text("upload")}; }
  Attributes attributes() const { return {.content_type = text("content_type"), .metadata = pairs("metadata")}; }
  ObjectLock lock() const {
    const LockMode mode = !has("mode")                   ? LockMode::none
                          : text("mode") == "GOVERNANCE" ? LockMode::governance
                                                         : LockMode::compliance;
    return {mode, Time(seconds(number("until"))), flag("hold")};
  }

 private:
  Json fields_;
};

Json describe(const ObjectInfo& info) {
  const char* mode = info.lock.mode == LockMode::governance ? "GOVERNANCE" : "COMPLIANCE";
  return {{"size", info.size},
          {"etag", info.etag},
          {"version", info.version_id},
          {"content_type", info.attributes.content_type},
          {"metadata", info.attributes.metadata},
          {"tag_count", info.tag_count},
          {"mode", info.lock.mode == LockMode::none ? "" : mode},
          {"until", std::chrono::floor<seconds>(info.lock.retain_until.time_since_epoch()).count()},
          {"hold", info.lock.legal_hold}};
}

Json describe(const CopyResult& result) {
  return {{"etag", result.etag}, {"version", result.version_id}, {"source_version", result.source_version_id}};
}

class Driver {
 public:
  explicit Driver(const Config& config) : s3_(config) {}

  Json run(const Arguments& call) {
    static const std::map<std::string, Json (Driver::*)(const Arguments&)> kCalls{
        {"put", &Driver::put},
        {"append", &Driver::put},
        {"rename_many", &Driver::rename_many},
        {"get", &Driver::get},
        {"head", &Driver::head},
        {"open", &Driver::open},
        {"reread", &Driver::reread},
        {"copy", &Driver::copy},
        {"delete", &Driver::remove},
        {"delete_many", &Driver::remove_many},
        {"create_upload", &Driver::create_upload},
        {"put_part", &Driver::put_part},
        {"complete", &Driver::complete},
        {"abort", &Driver::abort},
        {"get_tags", &Driver::get_tags},
        {"put_tags", &Driver::put_tags},
        {"put_retention", &Driver::put_retention},
        {"put_hold", &Driver::put_hold},
        {"list_v2", &Driver::list},
        {"list_versions", &Driver::list_versions},
        {"stats", &Driver::stats}};
    try {
      return (this->*kCalls.at(call.text("call")))(call);
    } catch (const Error& error) {
      return {{"status", error.http_status()}, {"code", error.code()}};
    }
  }

 private:
  Json put(const Arguments& call) {
    PutRequest request{call.text("bucket"), call.text("key"), call.attributes(), call.conditions()};
    request.tags = call.pairs("tags");
    request.lock = call.lock();
    if (call.has("write_offset")) request.write_offset = call.number("write_offset");
    const PutResult result = s3_.upload_file(request, call.text("file"));
    return {{"etag", result.etag}, {"version", result.version_id}};
  }

  Json get(const Arguments& call) {
    GetRequest request{call.text("bucket"), call.text("key"), call.number("offset")};
    if (call.has("length")) request.length = call.number("length");
    request.conditions = call.conditions();
    request.version_id = call.text("version");
    std::ofstream file(call.text("file"), std::ios::binary);
    const Sink sink = [&file](std::span<const std::byte> bytes) { write(file, bytes); };
    return describe(s3_.get_object(request, sink).info);
  }

  Json head(const Arguments& call) { return describe(s3_.head_object(call.object())); }

  Json open(const Arguments& call) {
    return describe(readers_.insert_or_assign(call.number("handle"), s3_.open(call.object())).first->second.info());
  }

  Json reread(const Arguments& call) {
    const Reader& reader = readers_.at(call.number("handle"));
    std::vector<std::byte> bytes(reader.info().size);
    reader.read(0, bytes);
    std::ofstream file(call.text("file"), std::ios::binary);
    write(file, bytes);
    return describe(reader.info());
  }

  Json copy(const Arguments& call) {
    CopyRequest request{call.text("source_bucket"), call.text("source_key"), call.text("bucket"), call.text("key")};
    if (call.has("metadata")) request.attributes = call.attributes();
    request.source_conditions = call.source_conditions();
    request.conditions = call.conditions();
    request.source_version_id = call.text("source_version");
    if (call.has("tags")) request.tags = call.pairs("tags");
    request.lock = call.lock();
    return describe(s3_.copy_object(request));
  }

  Json rename_many(const Arguments& call) {
    RenameRequest request{call.text("bucket")};
    for (const Json& entry : call.at("renames")) {
      const Arguments one(entry);
      request.renames.push_back({one.text("source_key"), one.text("key"), one.source_conditions(), one.conditions()});
    }
    Json renamed = Json::array();
    for (const CopyResult& result : s3_.rename_objects(request)) renamed.push_back(describe(result));
    return {{"renamed", renamed}};
  }

  Json remove(const Arguments& call) {
    const DeleteResult result = s3_.delete_object(call.object(), {call.flag("bypass")});
    return {{"version", result.version_id}, {"marker", result.delete_marker}};
  }

  Json remove_many(const Arguments& call) {
    DeleteObjectsRequest request{.bucket = call.text("bucket"), .bypass_governance = call.flag("bypass")};
    for (const Json& entry : call.at("objects")) {
      const Arguments object(entry);
      request.objects.push_back({object.text("key"), object.text("version"), object.text("if_match")});
    }
    const DeleteObjectsResult result = s3_.delete_objects(request);
    Json outcomes = Json::object();
    for (const auto& entry : result.failures) outcomes[entry.key] = {{"code", entry.code}};
    for (const auto& entry : result.deleted) {
      outcomes[entry.key] = {{"version", entry.version_id}, {"marker", entry.delete_marker}};
    }
    return {{"outcomes", outcomes}};
  }

  Json create_upload(const Arguments& call) {
    const CreateUploadRequest request{call.text("bucket"), call.text("key"), call.attributes(), {},
                                      call.pairs("tags"),  call.lock()};
    return {{"upload", s3_.create_multipart_upload(request).upload_id}};
  }

  Json put_part(const Arguments& call) {
    std::vector<std::byte> bytes(std::filesystem::file_size(call.text("file")));
    std::ifstream(call.text("file"), std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    return {{"etag", s3_.upload_part({call.upload(), static_cast<unsigned>(call.number("number"))}, bytes).etag}};
  }

  Json complete(const Arguments& call) {
    CompleteUploadRequest request{call.upload(), {}, call.conditions()};
    for (const Json& part : call.at("parts")) request.parts.push_back({part.at(0), part.at(1)});
    const CompleteUploadResult result = s3_.complete_multipart_upload(request);
    return {{"etag", result.etag}, {"version", result.version_id}};
  }

  Json abort(const Arguments& call) {
    s3_.abort_multipart_upload(call.upload());
    return Json::object();
  }

  Json get_tags(const Arguments& call) {
    return {{"tags", s3_.get_object_tagging({call.text("bucket"), call.text("key"), call.text("version")})}};
  }

  Json put_tags(const Arguments& call) {
    s3_.put_object_tagging({call.text("bucket"), call.text("key"), call.text("version"), call.pairs("tags")});
    return Json::object();
  }

  Json put_retention(const Arguments& call) {
    const ObjectLock lock = call.lock();
    s3_.put_object_retention({call.text("bucket"), call.text("key"), call.text("version"), lock.mode, lock.retain_until,
                              call.flag("bypass")});
    return Json::object();
  }

  Json put_hold(const Arguments& call) {
    s3_.put_object_legal_hold({call.text("bucket"), call.text("key"), call.text("version"), call.flag("hold")});
    return Json::object();
  }

  Json list(const Arguments& call) {
    ListRequest request{call.text("bucket"), call.text("prefix"), call.text("delimiter"), call.text("after")};
    request.max_keys = call.number("page");
    Json pages = Json::array();
    do {
      const ListResult page = s3_.list_objects(request);
      Json entries = Json::array();
      for (const ListedObject& object : page.objects) entries.push_back({object.key, object.size, object.etag});
      pages.push_back({{"entries", entries}, {"prefixes", page.common_prefixes}});
      request.continuation_token = page.next_continuation_token;
    } while (!request.continuation_token.empty());
    return {{"pages", pages}};
  }

  Json list_versions(const Arguments& call) {
    ListVersionsRequest request{call.text("bucket"), call.text("prefix"), call.text("delimiter"), call.text("after"),
                                call.text("after_version")};
    request.max_keys = call.number("page");
    Json pages = Json::array();
    do {
      const ListVersionsResult page = s3_.list_object_versions(request);
      Json entries = Json::array();
      for (const ListedVersion& version : page.versions) {
        entries.push_back(
            {version.key, version.size, version.etag, version.version_id, version.is_latest, version.delete_marker});
      }
      pages.push_back({{"entries", entries}, {"prefixes", page.common_prefixes}});
      request.key_marker = page.next_key_marker;
      request.version_id_marker = page.next_version_id_marker;
    } while (!request.key_marker.empty());
    return {{"pages", pages}};
  }

  Json stats(const Arguments&) {
    const Stats stats = s3_.stats();
    return {{"gateway_bytes", stats.gateway_read_bytes + stats.gateway_write_bytes},
            {"direct_read_bytes", stats.direct_read_bytes},
            {"direct_write_bytes", stats.direct_write_bytes},
            {"layouts_reused", stats.layouts_reused}};
  }

  static void write(std::ofstream& file, std::span<const std::byte> bytes) {
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }

  const Client s3_;
  std::map<uint64_t, Reader> readers_;
};

}  // namespace
}  // namespace crowfly

int main() try {
  crowfly::Config config = crowfly::Config::from_environment();
  config.path = crowfly::Path::direct;
  config.max_attempts = 1;
  crowfly::Driver driver(config);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << driver.run(crowfly::Arguments(nlohmann::json::parse(line))) << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
