#pragma once

#include <memory>

#include "heatsink/command/catalog.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/net/loop.h"
#include "heatsink/resp/request_scanner.h"
#include "heatsink/routing/shards.h"

namespace heatsink::proxy {

// What the requests of all clients work with. It belongs to the reactor's thread.
struct Context {
  Context(net::Loop& event_loop, config::Config initial);

  net::Loop& loop;
  std::shared_ptr<const config::Config> config;
  report::ProxyCounters counters;
  command::Catalog catalog;
  resp::ScanSpace scan_space;
  hot::Ticket ticket = 0;  // Of the request in hand.
  int highest_known_db = 0;
  hot::HotCache cache;
  routing::Shards shards;  // Last: as it goes, it fails what is in flight, which uses the rest.
};

}  // namespace heatsink::proxy
