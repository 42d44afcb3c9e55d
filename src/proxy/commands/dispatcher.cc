#include "heatsink/proxy/commands/dispatcher.h"

#include <string_view>
#include <utility>

#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/config/admin_commands.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/proxy/commands/hotkeys_commands.h"
#include "heatsink/proxy/commands/subscriptions.h"
#include "heatsink/proxy/commands/transaction.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/questions.h"

namespace heatsink::proxy {
namespace {

using command::Route;

constexpr size_t kLongestCommandName = 128;

// A backend may know commands, and arguments, that are newer than the table.
bool is_worth_asking_about(const command::Spec* spec, const resp::Request& request) {
  if (spec == nullptr) return request.args[0].size() <= kLongestCommandName;
  return spec->route == Route::kByKeys && spec->arity > 0 && std::ssize(request.args) > spec->arity;
}

bool uses_shared_connections(const Client& client, const command::Call& /*call*/) {
  return client.links() == nullptr;
}

}  // namespace

Dispatcher::Dispatcher(const CommandServices& services, command::Catalog& catalog)
    : services_(services),
      catalog_(catalog),
      own_commands_(make_own_commands(services)),
      blocking_(alone(serve_blocking)),
      threaded_{.run = std::bind_front(&ThreadedCommands::serve, &threaded_commands_),
                .drains_before = uses_shared_connections} {
  for (const auto& [name, own] : own_commands_) catalog.claim(name, own.arity);
}

const OwnCommand* Dispatcher::own_command(const command::Spec& spec) const {
  return spec.route == Route::kOwn ? &own_commands_.at(spec.name) : nullptr;
}

void Dispatcher::run(Client& client, const resp::Request& request) {
  if (client.needs_auth() || !is_worth_asking_about(catalog_.find(request.args), request))
    return check(client, request);
  routing::ask_any(
      services_.topology, {resp::command({"COMMAND", "INFO", request.args[0]})},
      client.defer_until_answered(std::bind_front(&Dispatcher::learn_and_check, this)));
}

void Dispatcher::learn_and_check(Client& client, const resp::Request& request,
                                 const resp::Reply& description) {
  catalog_.learn(description.bytes);
  if (catalog_.find(request.args) != nullptr) return check(client, request);
  client.set_last_command(nullptr);
  client.replies().count_call(nullptr);
  if (description.unanswered || resp::is_passing_refusal(description.bytes))
    return services_.transactions.reject(client, nullptr, description.bytes);
  if (request.args.size() > 1) return reject_unknown(client, request);
  services_.facts.with(BackendFacts::kUnknownCommand, client, request,
                       [this](Client& asker, const resp::Request& again,
                              const resp::Reply& /*sample*/) { reject_unknown(asker, again); });
}

void Dispatcher::reject_unknown(Client& client, const resp::Request& request) {
  // Some servers don't mention arguments if there are none.
  const bool is_short = request.args.size() == 1 &&
                        services_.facts.known(BackendFacts::kUnknownCommand).ends_with("'\r\n");
  services_.transactions.reject(client, nullptr, catalog_.unknown_error(request.args, !is_short));
}

void Dispatcher::check(Client& client, const resp::Request& request) {
  const command::Spec* spec = catalog_.find(request.args);
  if (spec != nullptr && spec->name.starts_with("hotkeys|") &&
      config::allows_admin_command(services_.config, request.args) &&
      services_.topology.is_one_server() && spec->accepts(request.args.size()) &&
      !client.needs_auth()) {
    spec = &choose_hotkeys(client, *spec);
  }
  client.set_last_command(spec);
  client.replies().count_call(spec);
  if (spec == nullptr) return reject_unknown(client, request);

  const std::string error = objection(client, *spec, own_command(*spec), request.args);
  error.empty() ? pass_quotas(client, request) : services_.transactions.reject(client, spec, error);
}

void Dispatcher::pass_quotas(Client& client, const resp::Request& request) {
  static const std::set<int> no_databases;
  const command::Spec* spec = client.last_command();
  const Transaction* transaction = client.features().find<Transaction>();
  const Quotas::Verdict ruling = client.ask_quotas(
      command::Call(*spec, request), transaction != nullptr ? transaction->selected : no_databases);
  if (ruling == Quotas::Verdict::kWait)
    return client.defer(std::bind_front(&Dispatcher::pass_quotas, this));
  if (ruling == Quotas::Verdict::kBanned)
    return services_.transactions.reject(client, spec, kBanError);

  const OwnCommand* own = own_command(*spec);
  if (own == nullptr) return queue_or_order(client, request, own);
  if (!services_.rights.needs_trial(client, *spec, request.args))
    return learn_facts(client, request, *own);
  services_.rights.try_out(
      client, *spec, request.args,
      [this, spec, own](Client& asker, const resp::Request& again, const resp::Reply& verdict) {
        verdict.bytes == resp::kOk ? learn_facts(asker, again, *own)
                                   : services_.transactions.reject(asker, spec, verdict.bytes);
      });
}

void Dispatcher::learn_facts(Client& client, const resp::Request& request, const OwnCommand& own) {
  if (!own.needs) return queue_or_order(client, request, &own);
  services_.facts.with(
      *own.needs, client, request,
      [this, &own](Client& asker, const resp::Request& again, const resp::Reply& /*fact*/) {
        queue_or_order(asker, again, &own);
      });
}

// Why this client may not run this command now: an error reply, or nothing.
std::string Dispatcher::objection(const Client& client, const command::Spec& spec,
                                  const OwnCommand* own, command::Args args) const {
  const auto is_flagged = [own](OwnCommand::Flag flag) { return own != nullptr && own->has(flag); };
  const auto about_it = [&](std::string_view before, std::string_view after) {
    return resp::error(concat({"ERR ", before, "'", spec.name, "'", after}));
  };
  if (!spec.accepts(args.size()) || spec.route == Route::kContainer)
    return command::arity_error(spec);
  if (client.needs_auth() && !is_flagged(OwnCommand::kBeforeAuth))
    return "-NOAUTH Authentication required.\r\n";
  if (is_resp2_subscriber(client) && !is_flagged(OwnCommand::kWhileSubscribed)) {
    return about_it("Can't execute ",
                    ": only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in "
                    "this context");
  }
  if (spec.route == Route::kUnsupported) {
    return about_it("",
                    " is not supported by heatsink: it would act on a connection to Redis that is "
                    "not this client's own");
  }
  if (spec.has(command::kAdmin) && !config::allows_admin_command(services_.config, args)) {
    return about_it("",
                    " is for administrators: list it in admin_commands or set allow_admin in "
                    "heatsink's conf file, or send it to Redis itself");
  }
  return {};
}

void Dispatcher::queue_or_order(Client& client, const resp::Request& request,
                                const OwnCommand* own) {
  const command::Call call(*client.last_command(), request);
  if (client.features().find<Transaction>() != nullptr &&
      (own == nullptr || !own->has(OwnCommand::kNeverQueued)))
    return services_.transactions.enqueue(client, call, own);
  if (own == nullptr && !call.may_take_any_time()) return client.serve_data(call);
  const bool blocks = call.blocks() || call.spec().has(command::kAdmin);
  const OwnCommand& row = own != nullptr ? *own : blocks ? blocking_ : threaded_;
  if (row.holds_after && row.holds_after(client, call)) client.hold_after_command();
  if (client.replies().empty() || !row.drains_before || !row.drains_before(client, call))
    return carry_out(client, request, row);
  client.hold();
  client.defer(
      [this, &row](Client& asker, const resp::Request& again) { carry_out(asker, again, row); });
}

void Dispatcher::carry_out(Client& client, const resp::Request& request, const OwnCommand& own) {
  // One to a turn, so that a pipeline of them doesn't hold everyone else up.
  if (own.has(OwnCommand::kWalksAll) &&
      std::exchange(last_walk_, services_.loop.now()) == services_.loop.now())
    return client.defer(
        [this, &own](Client& asker, const resp::Request& again) { carry_out(asker, again, own); });

  const command::Call call(*client.last_command(), request);
  if (own.run) return own.run(client, call);
  resp::Writer out(client.lane().protocol());
  own.write(client, call, out);
  client.answer(out.view());
}

}  // namespace heatsink::proxy
