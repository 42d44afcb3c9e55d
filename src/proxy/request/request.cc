#include "heatsink/proxy/request/request.h"

#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {
namespace {

struct BehindReplies final : Request::Place {};

}  // namespace

[[gnu::flatten]] void Request::complete(const resp::Reply& reply) { all_.finish(*this, reply); }

[[gnu::noinline]] void Request::keep_call(const resp::Lane* lane) {
  if (more().kept && lane == nullptr) return;
  const auto kept = make_pooled<KeptCall>(call(), lane != nullptr ? *lane : access.lane);
  std::construct_at(&access, access.with(kept->call, kept->lane));
  extras->kept = kept;
}

[[gnu::noinline]] void Request::wait(std::unique_ptr<Place> in_queue) {
  keep_call();
  extras->place = std::move(in_queue);
  if (caller == nullptr) return;
  assert(caller->waiting_ == nullptr || caller->waiting_ == this);
  caller->waiting_ = this;
  caller->park(Caller::kStage);
}

[[gnu::noinline]] void Request::go_on() {
  if (extras) extras->place.reset();
  access.ticket = all_.take_ticket();
  is_late_ = stage_ > Stage::kCache;
  if (caller == nullptr) return;
  const hot::Ticket oldest = caller->oldest_unanswered();
  access.oldest_unanswered = oldest == ticket() ? hot::kNoTicket : oldest;
  caller->waiting_ = nullptr;
  caller->wake(Caller::kStage);
}

[[gnu::noinline]] void Request::wait_for_replies(Stage stage) {
  std::construct_at(&access, all_.access_of(*caller, call(), access.key_hash));
  if (more().then) access.via = hot::Via::kColdPart;  // See stand_in_for().
  keep_call(&caller->lane());
  wait(std::make_unique<BehindReplies>());
  stage_ = stage;
  hot_command = 0;
  extras->seen.reset();
  extras->replica.reset();
  extras->hot_commands.clear();
  caller->stream_.schedule_flush();
}

void Request::give_up() {
  outcome = Outcome::kGivenUp;
  mute();
  const backend::Completion unanswered(*this);
}

bool Request::is_due() const {
  return dynamic_cast<BehindReplies*>(extras->place.get()) != nullptr &&
         caller->oldest_unanswered() == ticket();
}

void Caller::give_up_last(size_t count, std::string* requests) {
  replies_.abandon_last(count, requests);
  if (Request* request = waiting_) {
    request->go_on();
    request->give_up();
  }
}

}  // namespace heatsink::proxy
