#include "heatsink/forecast/analyze.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iomanip>
#include <iostream>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/forecast/forecast.h"

namespace heatsink::forecast {
namespace {

constexpr Json::ArrayIndex kRowsForAPerson = 10;
constexpr uint64_t kLinesBetweenLooksAtTheClock = 256;

std::string json_text(const Json::Value& value, const char* indentation) {
  Json::StreamWriterBuilder writer;
  writer["indentation"] = indentation;
  writer["enableYAMLCompatibility"] = true;  // Only drops the blank before each colon.
  writer["emitUTF8"] = true;
  writer["precision"] = 12;
  return Json::writeString(writer, value);
}

// Prints the first rows of a list, under its title.
void print_list(std::ostream& out, std::string_view title, const Json::Value& rows,
                auto print_row) {
  if (rows.empty()) return;
  out << '\n' << title << '\n';
  for (Json::ArrayIndex i = 0; i < std::min(rows.size(), kRowsForAPerson); ++i) {
    out << "  ";
    print_row(rows[i]);
    out << '\n';
  }
  if (rows.size() > kRowsForAPerson)
    out << "  and " << rows.size() - kRowsForAPerson << " more, which --json lists\n";
}

std::string in_db(const Json::Value& row) {
  return row["db"].asInt() != 0 ? " in database " + row["db"].asString() : "";
}

void print_loads(std::ostream& out, const std::string& title, const Json::Value& rows,
                 auto name_of) {
  print_list(out, "    Requests  Peak a second  Reach Redis  " + title, rows,
             [&](const Json::Value& row) {
               out << std::setw(10) << row["requests"].asUInt64() << std::setw(15)
                   << row["qps"].asUInt64() << std::setw(12) << row["redis_percent"].asDouble()
                   << "%  " << name_of(row) << in_db(row);
             });
}

void print_for_a_person(std::ostream& out, const Json::Value& report) {
  using Row = const Json::Value&;
  out << std::fixed << std::setprecision(1) << "The capture has " << report["requests"].asUInt64()
      << " requests in " << report["seconds"].asDouble() << " s. Through heatsink, "
      << report["redis_percent"].asDouble() << "% of them would reach Redis.\n";
  if (report["own_commands"].asUInt64() > 0)
    out << "heatsink would add " << report["own_commands"].asUInt64()
        << " quick commands of its own, to keep cached replies right.\n";
  if (report["keys"].empty())
    out << "No key is hot at a min_qps of " << report["min_qps"].asInt64() << ".\n";
  print_loads(out, "Hot key, since it turned hot", report["keys"],
              [](Row row) { return printable(row["key"].asString(), 200); });
  print_loads(out, "Sender", report["senders"], [](Row row) {
    return row[row["client"].asString().empty() ? "host" : "client"].asString();
  });
  print_loads(out, "Prefix", report["prefixes"], [](Row row) {
    return row["prefix"].asString().empty() ? "(none)" : row["prefix"].asString() + '*';
  });
  print_list(out, "Likely stampedes", report["stampedes"], [&](Row row) {
    out << row["key"].asString() << in_db(row) << ": " << row["wasted_rebuilds"].asUInt64()
        << " wasted rebuilds. Give it a rule with \"miss_wait_ms\": "
        << row["miss_wait_ms"].asInt64() << '.';
  });
  if (report["refused"].empty()) out << "\nNothing in it would be refused.\n";
  print_list(out, "Would be refused, or go wrong", report["refused"], [&](Row row) {
    out << row["command"].asString() << ": " << row["reason"].asString() << " ("
        << row["count"].asUInt64() << " in all, the first on line " << row["first_line"].asUInt64()
        << ")";
    if (!row["setting"].isNull()) out << "\n    Set " << json_text(row["setting"], "");
    if (!row["remedy"].asString().empty()) out << "\n    " << row["remedy"].asString();
  });
  print_list(out, "To spare Redis more", report["suggestions"], [&](Row row) {
    out << "With " << json_text(row["setting"], "") << ", " << row["redis_percent"].asDouble()
        << "% would reach it.\n    " << row["price"].asString();
  });
  print_list(out, "What a capture can't tell", report["unknown"],
             [&](Row row) { out << "- " << row.asString(); });
}

// One line on a terminal, which is wiped at the end.
class Progress {
 public:
  explicit Progress(std::FILE* input) : input_(input) { fstat(fileno(input), &status_); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (due_ != Time()) std::cerr << "\r\033[K";
  }

  void show(uint64_t lines) {
    if (!is_wanted_ || lines % kLinesBetweenLooksAtTheClock != 0 || Clock::now() < due_) return;
    due_ = Clock::now() + Millis(200);
    std::cerr << "\rRead " << lines << " lines";
    if (status_.st_size > 0) std::cerr << ", " << 100 * ftello(input_) / status_.st_size << '%';
  }

 private:
  std::FILE* input_;
  struct stat status_ {};
  bool is_wanted_ = isatty(STDERR_FILENO) != 0;
  Time due_;
};

Json::Value read_through(const config::Config& config, std::FILE* input, const std::string& name) {
  Capture capture(input, name);
  const Line* line = capture.next();
  if (line == nullptr)
    throw Error(name + " holds no command; it should be the output of redis-cli MONITOR");
  Forecast forecast(config, line->at);
  Progress progress(input);
  for (; line != nullptr; line = capture.next()) {
    forecast.take(*line);
    progress.show(line->number);
  }
  return forecast.report(capture);
}

}  // namespace

void analyze(const config::Config& config, const std::string& path, bool as_json) {
  if (path != "-" && std::freopen(path.c_str(), "r", stdin) == nullptr)
    throw Error("cannot read " + path + ": " + errno_text(errno));
  if (path == "-") {
    // Ctrl-C ends `redis-cli MONITOR | heatsink --analyze -`, and the report is still wanted.
    struct sigaction once {};
    once.sa_handler = [](int /*signal*/) {};
    once.sa_flags = SA_RESETHAND;
    sigaction(SIGINT, &once, nullptr);
  }
  const Json::Value report = read_through(config, stdin, path == "-" ? "standard input" : path);
  as_json ? void(std::cout << json_text(report, "  ") << '\n')
          : print_for_a_person(std::cout, report);
  if (!std::cout.flush()) throw Error("cannot write the report: " + errno_text(errno));
}

}  // namespace heatsink::forecast
