#include "heatsink/command/plain_finder.h"

namespace heatsink::command {

[[gnu::noinline, gnu::flatten]] const PlainFinder::Found& PlainFinder::look_up(
    const resp::Request& request, Found& found) {
  const Spec* spec = catalog_.find(request.args);
  if (spec == nullptr || !spec->is_plain_data() || !spec->accepts(request.args.size()))
    return found = {};
  const bool is_subcommand = request.args[0].size() != spec->name.size();
  return found = {spec, is_subcommand ? resp::Opening() : resp::Opening(request)};
}

}  // namespace heatsink::command
