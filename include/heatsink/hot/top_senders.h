#pragma once

#include <algorithm>
#include <array>

#include "heatsink/hot/sender.h"
#include "heatsink/report/hot_row.h"

namespace heatsink::hot {

// The senders that matter most, by the space-saving method: a newcomer takes over the place and
// rank of the one that matters least. With more senders than places, what is counted for each is a
// lower bound.
class TopSenders {
 public:
  // `micros` is the time that Redis spends on these requests.
  void add(const Sender& sender, uint64_t count = 1, double micros = 0) {
    auto* place = std::ranges::find(places_, sender.name_id, &Place::id);
    if (place == places_.end()) {
      place = std::ranges::min_element(places_, {}, [this, all = total()](const Place& old) {
        return weight(old.rank, all, old.micros);
      });
      *place = {sender.name_id, place->rank, 0, {sender.name, 0}};
    }
    place->rank += count;
    place->counted.samples += count;
    place->micros += micros;
    micros_ += micros;
  }

  void fade(double factor) {
    const auto scale = [factor](uint64_t& count) {
      count = static_cast<uint64_t>(static_cast<double>(count) * factor);
    };
    micros_ *= factor;
    for (Place& place : places_) {
      place.micros *= factor;
      scale(place.rank);
      scale(place.counted.samples);
      if (place.rank == 0) place = {};
    }
  }

  // The requests of all senders, including those that have lost their places.
  uint64_t total() const {
    uint64_t sum = 0;
    for (const Place& place : places_) sum += place.rank;
    return sum;
  }

  report::Senders top() const {
    std::array<const Place*, kPlaces> ranked{};
    std::ranges::transform(places_, ranked.begin(), [](const Place& place) { return &place; });
    report::Senders best;
    std::ranges::partial_sort(ranked, ranked.begin() + best.size(), std::greater(),
                              [this, all = total()](const Place* place) {
                                return weight(place->counted.samples, all, place->micros);
                              });
    for (size_t i = 0; i < best.size(); ++i) {
      best[i] = ranked[i]->counted;
      best[i].time_share = time_share(ranked[i]->micros);
    }
    std::ranges::sort(best, std::greater(), &report::SenderCount::samples);
    return best;
  }

 private:
  static constexpr size_t kPlaces = 16;
  struct Place {
    uint64_t id = 0;
    uint64_t rank = 0;
    double micros = 0;
    report::SenderCount counted;
  };

  double time_share(double micros) const { return micros_ > 0 ? micros / micros_ : 0; }
  // A sender matters if it is frequent, and also if it is rare but costly.
  double weight(uint64_t count, uint64_t all, double micros) const {
    return static_cast<double>(count) / static_cast<double>(all + 1) + time_share(micros);
  }

  std::array<Place, kPlaces> places_;
  double micros_ = 0;
};

}  // namespace heatsink::hot
