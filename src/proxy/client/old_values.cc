#include "heatsink/proxy/client/old_values.h"

namespace heatsink::proxy {

bool OldValues::Value::is_for(const Request::KeptCall& read) const {
  return spec == &read.call.spec() && lane == read.lane.on(lane.track()) &&
         arguments == read.request.encoded_arguments();
}

uint64_t OldValues::id_of(const Request::KeptCall& read) const {
  const uint64_t lane = read.lane.on(resp::Track::kReads).number();
  return hash_bytes(read.request.encoded_arguments(),
                    seed_ + (lane << 32) + read.call.spec().number);
}

void OldValues::remember(const Request::KeptCall& read, const resp::Reply& reply, Time good_until,
                         uint32_t purges) {
  const uint64_t id = id_of(read);
  Value* known = values_.find(id);
  if (known != nullptr && known->is_for(read) &&
      (known->reply.data() == reply.bytes.data() || known->reply.view() == reply.bytes)) {
    known->good_until = good_until;
    known->purges = purges;
    return;
  }
  if (known != nullptr) bytes_ -= known->bytes();
  values_.erase(id);
  if (reply.bytes.size() > most_bytes_ / 4) return;  // It would push too many others out.
  bytes_ +=
      values_
          .put(id, {&read.call.spec(), read.lane, std::string(read.request.encoded_arguments()),
                    reply.keep(), good_until, purges})
          .bytes();
  for (; bytes_ > most_bytes_; values_.drop_oldest()) bytes_ -= values_.oldest().bytes();
}

SharedBytes OldValues::find(const Request::KeptCall& read, Time now, uint32_t purges) {
  const Value* known = values_.find(id_of(read));
  return known != nullptr && now < known->good_until && known->purges == purges &&
                 known->is_for(read)
             ? known->reply
             : SharedBytes();
}

}  // namespace heatsink::proxy
