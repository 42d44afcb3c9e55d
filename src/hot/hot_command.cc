#include "heatsink/hot/hot_command.h"

#include "heatsink/base/text.h"

namespace heatsink::hot {
namespace {

constexpr size_t kShownKeyBytes = 256;
constexpr size_t kShownCommandBytes = 512;

// Commands that aren't cached are shown without their other arguments: those are users' values.
std::string command_text(const command::Call& call) {
  std::string text = to_upper(call.spec().name);
  std::ranges::replace(text, '|', ' ');
  if (!is_cacheable(call)) return text + ' ' + printable(call.key(0));
  for (const std::string_view arg : call.request().args.subspan(1)) {
    if (text.size() >= kShownCommandBytes) return text + " ...";
    text += ' ' + printable(arg);
  }
  return text;
}

}  // namespace

HotCommand::HotCommand(uint64_t command_id, const Access& access, std::string backend, Time now)
    : id(command_id),
      spec(&access.call.spec()),
      db(access.lane.db),
      cacheable(is_cacheable(access.call)),
      arguments(cacheable ? access.call.request().encoded_arguments() : ""),
      label(std::make_shared<report::Label>(
          report::Label{command_text(access.call), printable(access.call.key(0), kShownKeyBytes),
                        db, std::move(backend)})),
      last_news(now) {}

report::CacheState HotCommand::state() const {
  using enum report::CacheState;
  if (spec->effect == command::Effect::kWrite) return kWrite;
  if (!cacheable) return kUncacheable;
  if (!admitted) return kNoRoom;
  if (churn.churning()) return kChurning;
  return answered_with_error ? kUncacheable : kCached;
}

}  // namespace heatsink::hot
