#include "sdk/cli/transfer/renamer.h"

#include "sdk/cli/jobs.h"
#include "sdk/client/context.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::cli {
namespace {

// A copy would then be encrypted, and a rename would not. True too if this key may not ask.
bool may_encrypt_by_default(client::Context& context, const std::string& bucket, const std::stop_token& stop) try {
  client::Call call = client::Call::on_bucket("GET", bucket);
  call.query.emplace_back("encryption", "");
  call.retry.stop = stop;
  const client::XmlReply reply(context.service.call(std::move(call)).body, "ServerSideEncryptionConfiguration");
  return !reply->child("Rule").child("ApplyServerSideEncryptionByDefault").empty();
} catch (const Error& error) {
  if (ends_all(error)) throw;
  return error.code() != "ServerSideEncryptionConfigurationNotFoundError";
}

}  // namespace

std::unique_ptr<Renamer> Renamer::for_run(const Run& run, const std::shared_ptr<client::Context>& context) {
  const TransferOptions& options = run.options;
  if (options.command != TransferOptions::Command::move || !options.copies_on_server() || options.is_dry_run)
    return nullptr;
  const bool changes_objects = options.given_attributes() || options.encryption.server_side ||
                               !options.encryption.customer_key.empty() || !options.source_customer_key.empty();
  if (changes_objects || Location::parse(options.source).bucket != Location::parse(options.destination).bucket)
    return nullptr;
  return Client(context).is_crowfly(run.stop) ? std::make_unique<Renamer>(run, context) : nullptr;
}

Renamer::Renamer(const Run& run, const std::shared_ptr<client::Context>& context)
    : run_(run),
      client_(context),
      from_(Location::parse(run.options.source).as_folder()),
      to_(Location::parse(run.options.destination).as_folder()),
      takes_plain_objects_(!may_encrypt_by_default(*context, to_.bucket, run.stop)) {}

std::vector<Copy> Renamer::rename(std::vector<Copy> copies, const std::function<void(const Copy&)>& on_renamed) {
  std::vector<Copy> taken;
  std::vector<Copy> left;
  for (Copy& copy : copies)
    (takes_plain_objects_ || copy.description.is_encrypted ? taken : left).push_back(std::move(copy));
  if (taken.size() > 1 && rename_together(taken, on_renamed)) return left;
  // One refusal fails a whole batch.
  for (Copy& copy : taken) {
    if (!rename_together({&copy, 1}, on_renamed)) left.push_back(std::move(copy));
  }
  return left;
}

// False if it was refused, which changes nothing. The copy that follows may be allowed, or else says what is wrong.
bool Renamer::rename_together(std::span<Copy> copies, const std::function<void(const Copy&)>& on_renamed) {
  if (!is_supported_) return false;
  RenameRequest request{.bucket = to_.bucket, .stop = run_.stop};
  for (const Copy& copy : copies) {
    Rename& rename = request.renames.emplace_back(from_.key + copy.original.name, to_.key + copy.name);
    rename.source_conditions.if_match = copy.original.etag;
  }
  std::vector<CopyResult> results;
  try {
    results = client_.rename_objects(request);
  } catch (const Error& error) {
    if (ends_all(error)) throw;
    if (error.code() == "NotImplemented") is_supported_ = false;
    if (error.kind() == ErrorKind::service || error.kind() == ErrorKind::invalid_argument) return false;
    run_.console.fail(error);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    copies[i].stored = Stored::of(results[i]);
    on_renamed(copies[i]);
  }
  return true;
}

}  // namespace crowfly::cli
