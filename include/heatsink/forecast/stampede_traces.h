#pragma once

// A capture shows no replies, and so no misses. It shows a stampede as many clients that all read a
// key before its first write, and then each write it too.

#include <map>
#include <vector>

#include "heatsink/command/call.h"
#include "heatsink/forecast/connection.h"
#include "heatsink/report/stampede.h"

namespace heatsink::forecast {

class StampedeTraces {
 public:
  void note(const command::Call& call, Connection& from, Time now);
  // Lists the stampedes, those with the most wasted rebuilds first.
  std::vector<report::Stampede> found() const;

 private:
  struct Wave {
    uint64_t key_id = 0;
    Time earlier_write = {};  // The key's last write before the wave.
    Time first_write = {};
    Time last_write = {};
    uint32_t rebuilds = 0;
  };

  void note_rebuild(std::string_view key, int db, const Connection::Read& read, Time now);

  std::vector<Wave> waves_{8192};
  std::map<uint64_t, report::Stampede> found_;
};

}  // namespace heatsink::forecast
