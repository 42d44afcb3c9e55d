

#include "heatsink/routing/fanout/merges.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/base/reserved.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"

namespace heatsink::routing {
namespace {

using Values = std::vector<std::string_view>;

Values values_in(std::string_view aggregate) {
  Values values;
  if (std::string_view("*%~").find(aggregate.front()) == std::string_view::npos) return values;
  for (std::string_view rest = resp::elements_of(aggregate); !rest.empty();)
    values.push_back(resp::take_value(rest));
  return values;
}

std::string_view value_at(std::string_view aggregate, size_t position) {
  const Values values = values_in(aggregate);
  return position < values.size() ? values[position] : "_\r\n";
}

template <typename Range>
SharedBytes list_of(const Range& values) {
  resp::Writer list;
  list.array(std::size(values));
  for (const std::string_view value : values) list.append(value);
  return list.share();
}

template <typename Order>
SharedBytes first_integers_in(Order order, Replies replies) {
  const std::string_view first = replies.front();
  if (first.front() == ':')
    return SharedBytes::copy_of(std::ranges::min(replies, order, resp::number_in));
  Values merged = values_in(first);
  for (const std::string_view reply : replies) {
    const Values values = values_in(reply);
    if (values.size() != merged.size()) return {};
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].front() == ':')
        merged[i] = std::ranges::min(merged[i], values[i], order, resp::number_in);
    }
  }
  resp::Writer out;
  out.append(first.substr(0, first.size() - resp::elements_of(first).size()));
  for (const std::string_view value : merged) out.append(value);
  return out.share();
}

}  // namespace

SharedBytes first_reply(Replies replies) { return SharedBytes::copy_of(replies.front()); }

SharedBytes sum_of_integers(Replies replies) {
  if (replies.size() == 1) return first_reply(replies);
  int64_t sum = 0;
  for (const std::string_view reply : replies) {
    if (reply.front() != ':') return {};
    sum += resp::number_in(reply);
  }
  return resp::Writer().integer(sum).share();
}

SharedBytes joined_lists(Replies replies) {
  if (replies.size() == 1) return first_reply(replies);
  int64_t size = 0;
  for (const std::string_view reply : replies) {
    if (reply.front() != '*' || resp::number_in(reply) < 0) return {};
    size += resp::number_in(reply);
  }
  resp::Writer list;
  list.array(size);
  for (const std::string_view reply : replies) list.append(resp::elements_of(reply));
  return list.share();
}

SharedBytes clients_channels(Replies replies) {
  std::set<std::string_view> seen;
  Values united;
  for (const std::string_view reply : replies) {
    for (const std::string_view value : values_in(reply)) {
      const std::string_view name = resp::text_in(value);
      if (!name.starts_with(kSlotChannel) && !name.starts_with(kLeaseChannels) &&
          seen.insert(value).second)
        united.push_back(value);
    }
  }
  return list_of(united);
}

SharedBytes highest_integers(Replies replies) { return first_integers_in(std::greater(), replies); }
SharedBytes lowest_integers(Replies replies) { return first_integers_in(std::less(), replies); }

SharedBytes exists_on_all(Replies replies) {
  std::string merged(replies.front());
  for (const std::string_view reply : replies) {
    if (reply.size() != merged.size()) return {};
    // The replies differ only in digits that are 0 or 1.
    for (size_t i = 0; i < reply.size(); ++i) merged[i] = std::min(merged[i], reply[i]);
  }
  return SharedBytes::copy_of(merged);
}

SharedBytes common_libraries(Replies replies) {
  std::map<std::string_view, size_t> shards_with;  // By name, which is the first field's value.
  for (const std::string_view reply : replies) {
    for (const std::string_view library : values_in(reply)) ++shards_with[value_at(library, 1)];
  }
  Values common = values_in(replies.front());
  std::erase_if(common, [&](std::string_view library) {
    return shards_with[value_at(library, 1)] < replies.size();
  });
  return list_of(common);
}

SharedBytes role_of_the_whole(Replies replies) {
  int64_t offset = 0;
  for (const std::string_view reply : replies) {
    Values role = values_in(reply);
    if (role.size() < 3) return {};
    if (resp::text_in(role[0]) != "master") {
      role[1] = "$0\r\n\r\n";
      role[2] = ":0\r\n";
      return list_of(role);
    }
    offset += resp::number_in(role[1]);
  }
  return resp::Writer().array(3).bulk("master").integer(offset).array(0).share();
}

SharedBytes joined_reports(Replies replies, resp::Protocol protocol) {
  const char type = replies.front().front();
  if (type == ':') return sum_of_integers(replies);
  if (type == '*') return joined_lists(replies);
  if (replies.size() == 1 || (type != '$' && type != '=')) return first_reply(replies);
  std::string text;
  for (const std::string_view reply : replies)
    text += concat({text.empty() ? "" : "\n", resp::text_in(reply)});
  return resp::Writer(protocol).text(text).share();
}

SharedBytes latest_events(Replies replies) {
  constexpr size_t kTime = 1;
  constexpr size_t kWorst = 3;
  std::map<std::string_view, Values> by_name;
  for (const std::string_view reply : replies) {
    for (const std::string_view entry : values_in(reply)) {
      Values event = values_in(entry);
      if (event.size() <= kWorst) return {};
      Values& known = by_name.try_emplace(event.front(), event).first->second;
      const std::string_view worst =
          std::ranges::max(event[kWorst], known[kWorst], {}, resp::number_in);
      if (resp::number_in(event[kTime]) > resp::number_in(known[kTime])) known = std::move(event);
      known[kWorst] = worst;
    }
  }
  resp::Writer out;
  out.array(by_name.size());
  for (const auto& [name, event] : by_name) out.append(list_of(event).view());
  return out.share();
}

SharedBytes newest_entries(Replies replies, int64_t count) {
  std::multimap<int64_t, std::string_view, std::greater<>> by_time;
  for (const std::string_view reply : replies) {
    for (const std::string_view entry : values_in(reply))
      by_time.emplace(resp::number_in(value_at(entry, 1)), entry);
  }
  Values newest;
  for (auto at = by_time.begin(); at != by_time.end() && std::ssize(newest) != count; ++at)
    newest.push_back(at->second);
  return list_of(newest);
}

}  // namespace heatsink::routing
