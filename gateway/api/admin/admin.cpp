// The routes beneath `crowfly admin` (docs/reference/protocol.md).

#include "gateway/api/admin/handlers.h"
#include "gateway/api/json_calls.h"
#include "platform/async/thread.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

// For a change that goes ahead of the journal, since it may be what gives the journal its devices back.
Task<> await_journal(Catalog& catalog) {
  std::string trouble;
  for (int tries = 0; tries < 2; ++tries) {  // The first may meet a refusal from before the change.
    try {
      co_return co_await catalog.journal.flush();
    } catch (const Error& error) {
      trouble = error.what();
    }
  }
  throw Error(Code::invalid_request, "The change was made, but it is not in the journal yet. " + trouble);
}

}  // namespace

Task<> status(Call& call, const AdminServices& services) {
  auto gathered = co_await services.health.fresh_status();
  respond(call, gathered);
}

Task<> list_quarantine(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::QuarantineRequest>(call);
  auto page = co_await services.fencer.list(request);
  for (Quarantined& entry : page.entries) {
    for (HeldController& held : entry.controllers) held.reason = platform::as_text(held.reason);
  }
  respond(call, page);
}

Task<> release_quarantine(Call& call, const AdminServices& services) {
  const auto request = co_await receive<ReleaseQuarantineRequest>(call);
  const uint64_t bytes = co_await services.fencer.release_by_hand(request);
  respond(call, protocol::ReleaseQuarantineReply{bytes});
}

Task<> check_catalog(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::CheckRequest>(call);
  Catalog& catalog = services.catalog;
  protocol::CheckReply page;
  page.cursor.stage = protocol::CheckCursor::Stage::done;
  try {
    if (request.cursor == protocol::CheckCursor()) {
      auto verified = on_another_thread([&catalog] { catalog.maintenance.verify({}); });
      co_await verified;
    }
    page = co_await catalog.maintenance.check(request);
  } catch (const Error& error) {
    if (catalog.damage().empty() || error.code() != Code::internal_error) throw;
  }
  if (std::string damage = catalog.damage(); !damage.empty() && !page.truncated)
    page.problems.push_back(std::move(damage));
  for (std::string& problem : page.problems) problem = platform::as_text(problem);
  respond(call, page);
}

Task<> set_redundancy(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::RedundancyRequest>(call);
  std::optional<layout::Redundancy> redundancy;
  try {
    if (!request.redundancy.empty()) redundancy = layout::Redundancy::parse(request.redundancy);
  } catch (const std::invalid_argument& error) {
    throw Error(Code::invalid_argument, std::string("That is no redundancy: ") + error.what() + ".");
  }
  co_await services.catalog.cluster.set_bucket_redundancy(request.bucket, redundancy);
  co_await await_journal(services.catalog);
  call.respond({204});
}

Task<> change_device(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::DeviceRequest>(call);
  if (request.action == "forget") {
    co_await services.catalog.cluster.forget_device(request.device);
  } else if (request.action == "fill") {
    co_await services.catalog.cluster.set_filling(request.device, true);
  } else if (request.action == "drain" || request.action == "undrain") {
    const bool is_draining = request.action == "drain";
    // What a dead device held should be made again as far as there is room.
    const bool must_fit = !services.arenas.lost_devices().contains(request.device);
    co_await services.catalog.cluster.set_draining(request.device, is_draining, must_fit);
  } else {
    throw Error(Code::invalid_argument, "The action must be drain, undrain, forget or fill.");
  }
  co_await await_journal(services.catalog);
  call.respond({204});
}

Task<> add_device(Call& call, const AdminServices& services) {
  const auto request = co_await receive<AddDeviceRequest>(call);
  protocol::AddDeviceReply reply;
  auto added = on_another_thread([&] { reply.device = services.enroller.add(request); });
  co_await added;
  co_await await_journal(services.catalog);
  respond(call, reply);
}

Task<> begin_scrub(Call& call, const AdminServices& services) {
  co_await receive<protocol::EmptyRequest>(call);
  co_await services.catalog.maintenance.begin_scrub();
  call.respond({204});
}

Task<> list_lost(Call& call, const AdminServices& services) {
  auto lost = co_await services.catalog.maintenance.lost_objects();
  respond(call, lost);
}

Task<> take_snapshot(Call& call, const AdminServices& services) {
  co_await receive<protocol::EmptyRequest>(call);
  co_await services.snapshotter.take_one();
  call.respond({204});
}

Task<> send_backup(Call& call, const AdminServices& services) {
  SealedCopy copy;
  co_await services.snapshotter.make_copy(copy);
  const Fields headers{{"Content-Type", "application/octet-stream"}, {"Cache-Control", "no-store"}};
  call.respond({200, headers}, copy.size());
  std::vector<std::byte> buffer;
  for (uint64_t sent = 0; sent < copy.size(); sent += buffer.size()) {
    buffer.resize(std::min<uint64_t>(1 << 20, copy.size() - sent));
    co_await copy.fill(buffer);
    co_await call.exchange.write(buffer);
  }
}

Task<> move_catalog(Call& call, const AdminServices& services) {
  // Not by receive(), which would put the database's password in the audit log.
  const std::string body = co_await read_text(call, protocol::kMaxRequestBytes);
  MovedCatalog moved;
  auto moving = on_another_thread([&] {
    try {
      moved = services.catalog.move_to({protocol::decode<protocol::MoveCatalogRequest>(body).url});
    } catch (const layout::FormatError&) {
      throw Error(Code::malformed_json, "The message must be a JSON object with a url.");  // The parser's may quote it.
    } catch (const std::runtime_error& error) {
      if (!services.catalog.reason_to_stop().empty())
        throw Error(Code::internal_error, platform::as_text(error.what()));
      throw Error(Code::invalid_request, "The catalog was not moved: " + platform::as_text(error.what()) + ".");
    }
  });
  co_await moving;
  call.audit_detail = moved.database;
  services.on_moved(moved.database);
  respond(call, moved);
}

Task<> resume_writes(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::ResumeRequest>(call);
  if (!request.writers_are_gone) {
    throw Error(Code::invalid_argument,
                "A writer from before the restore would overwrite new objects. Set writers_are_gone once you know "
                "that there is none.");
  }
  co_await services.catalog.maintenance.resume_writes();
  call.respond({204});
}

}  // namespace crowfly::gateway::api
