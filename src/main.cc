#include <glog/logging.h>
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <iostream>

#include "heatsink/base/error.h"
#include "heatsink/config/command_line.h"
#include "heatsink/forecast/analyze.h"
#include "heatsink/proxy/proxy.h"
#include "heatsink/routing/topology/move_forecast.h"
#include "heatsink/service/notify.h"
#include "heatsink/service/reload.h"
#include "heatsink/stats/stats_thread.h"
#include "heatsink/twemproxy/import.h"

namespace heatsink {
namespace {

class SignalWatch {
 public:
  SignalWatch(net::Loop& loop, int signal, std::function<void()> callback)
      : event_(loop, std::move(callback)) {
    event_.assign(signal, EV_SIGNAL | EV_PERSIST);
    event_.start();
  }

 private:
  net::Event event_;
};

// The usual soft limit, 1,024, is there for programs that use select().
void allow_all_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void reload(proxy::Proxy& proxy, config::Source& source, service::ReloadWatch::Done done) {
  service::notify_reloading();
  proxy.reload(source, [done = std::move(done)](const std::string& refusal) {
    service::notify_ready(refusal.empty() ? "Serving" : "Serving; the last reload was refused");
    done(refusal);
  });
}

// This runs a loop of its own, so that signals stay pending until there is a proxy to take them.
void refuse_to_hide_keys(const config::Config& config) {
  if (!routing::KeyCensus::is_needed(nullptr, config)) return;
  net::Loop loop;
  std::string objection;
  const routing::KeyCensus census(loop, nullptr, config, [&](const std::string& found) {
    objection = found;
    loop.stop();
  });
  loop.run();
  if (!objection.empty()) throw Error(objection);
}

void serve(const config::CommandLine& line) {
  config::Source source(line.conf_path, line.flags);
  const config::Config config = source.load();
  for (const std::string& warning : config::warnings_about(config)) LOG(WARNING) << warning;
  std::signal(SIGPIPE, SIG_IGN);
  allow_all_descriptors();
  net::Loop loop;
  report::Exchange exchange;
  std::optional<proxy::Proxy> proxy;
  const auto shut_down = [&] {
    service::notify_stopping(proxy->longest_stop());
    proxy->stop();
  };
  // Set up before the port opens, since whoever sees it open may send a signal.
  service::ReloadWatch hang_up(loop, [&](auto done) { reload(*proxy, source, std::move(done)); });
  const SignalWatch terminate(loop, SIGTERM, shut_down);
  const SignalWatch interrupt(loop, SIGINT, shut_down);
  refuse_to_hide_keys(config);
  proxy.emplace(loop, config, exchange);
  const stats::StatsThread stats(config, exchange);
  LOG(INFO) << "heatsink " HEATSINK_VERSION " is ready on " << config.listen.text
            << (config.listen.empty() || config.tls_listen.empty() ? "" : " and ")
            << config.tls_listen.text << (config.tls_listen.empty() ? "" : " with TLS")
            << "; its page is at http://" << config.http_listen.text << "/";
  service::notify_ready("Serving");
  loop.run();
}

void check(const config::CommandLine& line) {
  const config::Config config = config::Source(line.conf_path, line.flags).load();
  for (const std::string& warning : config::warnings_about(config))
    std::cerr << "heatsink: warning: " << warning << '\n';
  if (line.against_path) {
    // The old file's certificates and password files may be gone, so they aren't read.
    const config::Config old = config::settings_in(config::ConfFile::read(*line.against_path));
    const std::optional<std::string> moves = routing::forecast_moves(old, config);
    const std::string verdict =
        "against " + *line.against_path + ": " + moves.value_or("no key would move");
    if (moves && !config.allow_rehash) throw Error(verdict + "; set allow_rehash if that is meant");
    std::cout << verdict << (moves ? "; allow_rehash permits it\n" : "\n");
  }
  std::cout << (line.conf_path.empty() ? "settings" : line.conf_path) << ": OK\n";
}

void import_twemproxy(const config::CommandLine& line) {
  const auto [conf, notes] =
      twemproxy::import_pool(twemproxy::read_pool(line.import_path, line.pool));
  if (!(std::cout << conf << std::flush))
    throw Error("cannot write the conf file: " + errno_text(errno));
  for (const std::string& note : notes) std::cerr << "heatsink: " << note << '\n';
}

void run(const config::CommandLine& line) {
  using enum config::CommandLine::Action;
  switch (line.action) {
    case kRun: return serve(line);
    case kCheck: return check(line);
    case kAnalyze:
      return forecast::analyze(config::Source(line.conf_path, line.flags).load(), line.capture_path,
                               line.wants_json);
    case kImport: return import_twemproxy(line);
    case kReload: return service::ask_to_reload(line.process);
    case kHelp: std::cout << config::help_text(); break;
    case kVersion: std::cout << "heatsink " HEATSINK_VERSION "\n"; break;
  }
}

}  // namespace
}  // namespace heatsink

int main(int argc, char** argv) {
  // By default each large reply's memory goes back to the system, and faulting it in again costs
  // more than the reply's copying.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(argv[0]);
  try {
    heatsink::run(heatsink::config::parse_command_line(argc, argv));
    return 0;
  } catch (const heatsink::Error& error) {
    std::cerr << "heatsink: " << error.what() << '\n';
    return 1;
  }
}
