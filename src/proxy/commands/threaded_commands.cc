#include "heatsink/proxy/commands/threaded_commands.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kSeats = 64;

}  // namespace

// A client's permission to use private connections for these commands, until it has all its
// replies.
class ThreadedCommands::Seat final : public Feature {
 public:
  Seat(ThreadedCommands& all, Client& client) : Feature(0), all_(all), client_(client) {
    ++all.seats_taken_;
  }
  ~Seat() override {
    --all_.seats_taken_;
    all_.wake_next();
  }

  bool is_used = false;

 private:
  bool is_over() const override { return is_used && client_.replies().empty(); }

  ThreadedCommands& all_;
  Client& client_;
};

ThreadedCommands::ThreadedCommands(const Clients& clients) : clients_(clients) {}

void ThreadedCommands::serve(Client& client, const command::Call& call) {
  if (client.features().find<Seat>() == nullptr && seats_taken_ >= kSeats) {
    waiting_.push_back(client.id());
    client.park(Caller::kThread);
    return client.defer([this](Client& asker, const resp::Request& again) {
      serve(asker, command::Call(*asker.last_command(), again));
    });
  }
  client.features().start<Seat>(*this, client).is_used = true;
  client.use_private_links();
  client.serve_data(call);
  if (!waiting_.empty()) client.hold();  // Otherwise a busy client would never give its seat up.
}

void ThreadedCommands::wake_next() {
  for (; !waiting_.empty() && seats_taken_ < kSeats; waiting_.pop_front()) {
    if (Client* client = clients_.find(waiting_.front())) {
      client->features().start<Seat>(*this, *client);
      client->wake(Caller::kThread);
    }
  }
}

}  // namespace heatsink::proxy
