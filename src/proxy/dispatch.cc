#include "heatsink/proxy/dispatch.h"

#include <glog/logging.h>

#include "heatsink/base/text.h"
#include "heatsink/proxy/connection_commands.h"
#include "heatsink/proxy/data_path.h"
#include "heatsink/resp/encode.h"

namespace heatsink::proxy {
namespace {

using command::Route;

void refuse(Client& client, const command::Spec& spec, std::string_view reason) {
  client.answer(resp::error(concat({"ERR '", spec.name, "' ", reason})));
}

// The body of a transaction that was refused must not run as loose commands.
void skip_transaction(Client& client, const command::Spec& spec) {
  client.session().in_refused_transaction =
      spec.route != Route::kExec && spec.route != Route::kDiscard;
  if (spec.route == Route::kExec) {
    client.answer("-EXECABORT Transaction discarded because of previous errors.\r\n");
  } else if (spec.route == Route::kDiscard) {
    client.answer(resp::kOk);
  } else {
    client.answer(
        "-ERR heatsink does not support transactions; nothing runs until EXEC or DISCARD\r\n");
  }
}

Outcome route(Client& client, const command::Call& call) {
  const command::Spec& spec = call.spec();
  switch (spec.route) {
    case Route::kByKeys:
    case Route::kSplitValues:
    case Route::kSplitSum:
    case Route::kSplitAllOk:
      if (call.blocks()) {
        refuse(client, spec, "would block a connection that all clients share");
      } else {
        serve_data(client, call);
      }
      break;
    case Route::kAuth: auth(client, call.request()); break;
    case Route::kEcho: echo(client, call.request()); break;
    case Route::kPing: ping(client, call); break;
    case Route::kQuit: quit(client); break;
    case Route::kSelect: return select(client, call.request());
    case Route::kMulti: skip_transaction(client, spec); break;
    case Route::kExec: client.answer("-ERR EXEC without MULTI\r\n"); break;
    case Route::kDiscard: client.answer("-ERR DISCARD without MULTI\r\n"); break;
    case Route::kAdmin:
      refuse(client, spec, "is for administrators: send it to Redis itself");
      break;
    case Route::kContainer:
    case Route::kHttp:
    case Route::kUnsupported: refuse(client, spec, "is not supported by heatsink"); break;
  }
  return Outcome::kTaken;
}

Outcome check_and_route(Client& client, const resp::Request& request) {
  const command::Catalog& catalog = client.context().catalog;
  const command::Spec* spec = catalog.find(request.args);
  if (spec == nullptr) {
    client.answer(catalog.unknown_error(request.args));
  } else if (spec->route == Route::kHttp) {
    LOG_EVERY_T(WARNING, 60) << "closed a client that sent HTTP to the Redis port";
    client.quit();
  } else if (!spec->accepts(request.args.size())) {
    client.answer(command::arity_error(*spec));
  } else if (client.needs_auth() && spec->route != Route::kAuth && spec->route != Route::kQuit) {
    client.answer("-NOAUTH Authentication required.\r\n");
  } else if (client.session().in_refused_transaction && spec->route != Route::kQuit) {
    skip_transaction(client, *spec);
  } else {
    return route(client, command::Call(*spec, request));
  }
  return Outcome::kTaken;
}

}  // namespace

Outcome dispatch(Client& client, const resp::Request& request) {
  Context& context = client.context();
  ++context.ticket;
  const Outcome outcome = check_and_route(client, request);
  context.counters.requests += outcome == Outcome::kTaken ? 1 : 0;
  return outcome;
}

}  // namespace heatsink::proxy
