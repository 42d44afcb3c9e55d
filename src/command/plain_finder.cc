#include "heatsink/command/plain_finder.h"

#include <string_view>

namespace heatsink::command {

[[gnu::noinline, gnu::flatten]] const Spec* PlainFinder::look_up(const resp::Request& request) {
  const Spec* spec = catalog_.find(request.args);
  if (spec == nullptr || !spec->is_plain_data() || !spec->accepts(request.args.size()))
    return nullptr;

  const std::string_view name = request.args[0];
  const bool is_subcommand = name.size() != spec->name.size();
  const bool opening_says_all = name.data() == request.bytes.data() + sizeof last_.lengths &&
                                name.size() <= sizeof last_.name && !is_subcommand;
  if (!opening_says_all || request.bytes.size() < sizeof last_) return spec;
  constexpr std::string_view kOnesThenZeros("\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\0", 16);
  std::memcpy(&name_mask_, &kOnesThenZeros[sizeof name_mask_ - name.size()], sizeof name_mask_);
  std::memcpy(&last_, request.bytes.data(), sizeof last_);
  last_.name &= name_mask_;
  return last_spec_ = spec;
}

}  // namespace heatsink::command
