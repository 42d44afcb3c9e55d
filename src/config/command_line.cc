#include "heatsink/config/command_line.h"

#include <gflags/gflags.h>
#include <json/writer.h>

#include <deque>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/config/settings.h"

DEFINE_string(conf, "", "");
DEFINE_bool(check, false, "");
DEFINE_string(against, "", "");
DEFINE_string(analyze, "", "");
DEFINE_bool(json, false, "");
DEFINE_string(import_twemproxy, "", "");
DEFINE_string(pool, "", "");
DEFINE_string(reload, "", "");
DEFINE_bool(h, false, "");
DECLARE_bool(help);
DECLARE_bool(version);

namespace heatsink::config {
namespace {

// gflags keeps pointers to a flag's value and its default for good.
template <typename T>
void register_flag(const Setting& setting) {
  static std::deque<std::pair<T, T>> storage;
  auto& [value, fallback] = storage.emplace_back();
  [[maybe_unused]] const gflags::FlagRegisterer registerer(setting.name.c_str(), "", __FILE__,
                                                           &value, &fallback);
}

std::string default_text(const Setting& setting) {
  const Json::Value value = setting.show(Config());
  if (value.isArray()) return value.empty() ? "" : value[0]["address"].asString();
  return value.type() == Json::realValue ? Json::valueToString(value.asDouble(), 6)
                                         : value.asString();
}

// An empty value, as from a variable that isn't set, must not pass for a flag that was left out.
std::optional<std::string> given(const char* name) {
  const auto flag = gflags::GetCommandLineFlagInfoOrDie(name);
  if (flag.is_default) return std::nullopt;
  if (flag.current_value.empty()) throw Error(concat({"--", name, ": the value is empty"}));
  return flag.current_value;
}

void choose_action(CommandLine& line) {
  using enum CommandLine::Action;
  const std::optional<std::string> import_path = given("import_twemproxy");
  const std::optional<std::string> process = given("reload");
  line.against_path = given("against");
  line.pool = given("pool");
  if (line.against_path && !FLAGS_check) throw Error("--against goes with --check");
  if (line.pool && !import_path) throw Error("--pool goes with --import_twemproxy");
  const bool has_settings = FLAGS_check || !line.conf_path.empty() || !line.flags.empty();
  const std::optional<std::string> capture_path = given("analyze");
  if (FLAGS_json && !capture_path) throw Error("--json goes with --analyze");
  if (FLAGS_check) line.action = kCheck;
  if (capture_path) {
    if (FLAGS_check || import_path || process)
      throw Error("--analyze can't go with --check, --import_twemproxy or --reload");
    line.action = kAnalyze;
    line.capture_path = *capture_path;
    line.wants_json = FLAGS_json;
  } else if (import_path) {
    if (has_settings || process) throw Error("--import_twemproxy takes no other flag but --pool");
    line.action = kImport;
    line.import_path = *import_path;
  } else if (process) {
    if (has_settings) throw Error("--reload takes no other flag: the process reads its own file");
    const int64_t id = parse_integer(*process).value_or(0);
    if (id < 1 || id > INT32_MAX)
      throw Error("--reload: expected a process id, not \"" + printable(*process) + "\"");
    line.action = kReload;
    line.process = static_cast<int>(id);
  }
}

}  // namespace

CommandLine parse_command_line(int argc, char** argv) {
  for (const Setting& setting : settings()) {
    if (setting.type == Setting::Type::kBoolean) {
      register_flag<bool>(setting);
    } else {
      register_flag<std::string>(setting);
    }
  }
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, true);

  CommandLine line{CommandLine::Action::kRun, FLAGS_conf, {}};
  for (const Setting& setting : settings()) {
    const auto flag = gflags::GetCommandLineFlagInfoOrDie(setting.name.c_str());
    if (flag.is_default) continue;
    if (!setting.is_flag()) {
      throw Error("--" + setting.name + ": this can only be set in the conf file");
    }
    line.flags[setting.name] = flag.current_value;
  }
  if (argc > 1) {
    throw Error(concat({"unexpected argument \"", printable(argv[1]),
                        "\"; a conf file is given with --conf, and --help lists the flags"}));
  }
  choose_action(line);
  if (FLAGS_version) line.action = CommandLine::Action::kVersion;
  if (FLAGS_help || FLAGS_h) line.action = CommandLine::Action::kHelp;
  return line;
}

std::string help_text() {
  std::string text =
      "heatsink: a Redis proxy that finds hot commands and answers them from memory.\n\n"
      "Usage: heatsink [--conf FILE] [--SETTING=VALUE ...] [--check [--against OLD]]\n"
      "       heatsink [--conf FILE] [--SETTING=VALUE ...] --analyze CAPTURE [--json]\n"
      "       heatsink --import_twemproxy FILE [--pool NAME]\n"
      "       heatsink --reload PID\n\n";
  const auto add = [&text](std::string flag, std::string_view help) {
    flag.resize(std::max<size_t>(flag.size() + 2, 40), ' ');
    text += concat({"  --", flag, help, "\n"});
  };
  add("conf=FILE", "the conf file; SIGHUP reads it again");
  add("check", "check the settings and exit");
  add("against=OLD", "with --check: fail if keys would move from where this conf file has them");
  add("analyze=CAPTURE", "forecast from the output of redis-cli MONITOR; - is standard input");
  add("json", "with --analyze: print the report as JSON");
  add("import_twemproxy=FILE", "print a conf file for a pool in this nutcracker.yml");
  add("pool=NAME", "which pool, if it has several");
  add("reload=PID", "have that heatsink read its conf file again, and say why if it refuses");
  add("version", "print the version and exit");
  add("help", "print this and exit");
  text +=
      "\nSettings and defaults. A flag wins over the file; passwords, rules, prewarm "
      "and\nadmin_commands go in "
      "it.\n";
  for (const Setting& setting : settings()) {
    if (setting.is_flag()) add(setting.name + "=" + default_text(setting), setting.help);
  }
  return text;
}

}  // namespace heatsink::config
