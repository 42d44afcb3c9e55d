#pragma once

#include <optional>
#include <string>

#include "heatsink/command/call.h"
#include "heatsink/command/catalog.h"
#include "heatsink/resp/request_scanner.h"

namespace heatsink::testing {

inline const command::Catalog& catalog() {
  static const command::Catalog instance;
  return instance;
}

// A command, written as in redis-cli, and everything that its Call borrows.
class ParsedCommand {
 public:
  explicit ParsedCommand(const std::string& line) {
    resp::RequestScanner().scan(line + "\n", space_);
    call_.emplace(*catalog().find(space_.request.args), space_.request);
  }
  ParsedCommand(const ParsedCommand&) = delete;
  ParsedCommand& operator=(const ParsedCommand&) = delete;
  ~ParsedCommand() = default;

  const command::Call& call() const { return *call_; }

 private:
  resp::ScanSpace space_;
  std::optional<command::Call> call_;
};

}  // namespace heatsink::testing
