#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/command/described.h"

namespace heatsink::command {

using Args = std::span<const std::string_view>;

// Looks commands up by name, in any letter case. The specs that it returns last as long as it does.
class Catalog {
 public:
  Catalog();
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;
  ~Catalog() = default;

  // The spec of the command or, for a container, of its subcommand. Null if there is none.
  // A container with no subcommand given is returned itself.
  const Spec* find(Args args) const {
    const Spec* spec = find_name(args[0]);
    if (spec == nullptr || spec->route != Route::kContainer || args.size() < 2) return spec;
    return find_subcommand(*spec, args[1]);
  }

  // Takes in a backend's reply to COMMAND INFO: commands that are new, and arguments that a known
  // one has gained.
  void learn(std::string_view reply);
  // heatsink carries this command out itself. If the table lacks it, it exists from now on with
  // this arity or, if that is 0, once a backend has described it. The name must outlast the
  // catalog.
  void claim(std::string_view name, int arity);
  // Which of the read-only commands that are learned, now or later, may be cached. In lower case.
  void set_cacheable(std::vector<std::string> names);

  // The commands that have a counter, indexed by Spec::counter. The first entry is null.
  std::span<const Spec* const> counted() const { return counted_; }

  // Redis's error reply to a command that find() doesn't know.
  std::string unknown_error(Args args, bool quotes_arguments = true) const;

 private:
  struct Slot {
    const Spec* spec = nullptr;
    uint64_t ends = 0;       // The first and last bytes of the command's name, packed.
    uint64_t case_bits = 0;  // The bits of `ends` that depend on a letter's case.
  };

  const Spec* find_name(std::string_view name) const;
  const Spec* find_subcommand(const Spec& container, std::string_view name) const;

  void add(Spec& spec);
  void mark_cacheable();

  std::vector<Spec> builtin_;
  std::deque<Spec> claimed_;
  std::set<std::string_view> claims_;
  std::deque<Described> learned_;
  std::vector<std::string> cacheable_;
  std::map<std::string_view, Spec*> by_name_;
  std::vector<Slot> slots_;  // Open addressing.
  std::vector<const Spec*> subcommands_;
  std::vector<const Spec*> counted_{nullptr};
};

// Redis's error reply to the wrong number of arguments.
std::string arity_error(const Spec& spec);
// "OBJECT FREQ" for "object|freq".
std::string shown_name(const Spec& spec);

}  // namespace heatsink::command
