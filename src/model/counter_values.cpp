#include "model/counter_values.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_set>

#include "base/containers.h"

namespace railcheck {
namespace {

using Count = CounterValues::value_type;

// Points each count at the one lasting copy of its name.
void share_names(Count* first, Count* last) {
  struct Names {
    std::mutex mutex;
    std::deque<std::string> texts;
    std::unordered_set<std::string_view> kept;
  };
  // Never destroyed, because a static value may point into it.
  static auto* const kNames = new Names;
  const std::scoped_lock lock(kNames->mutex);
  for (; first != last; ++first) {
    std::string_view& name = first->first;
    const auto found = kNames->kept.find(name);
    name =
        found != kNames->kept.end() ? *found : *kNames->kept.insert(kNames->texts.emplace_back(name)).first;
  }
}

template <typename Counts>
auto place_of(Counts& counts, std::string_view name) {
  return std::ranges::lower_bound(counts, name, {}, &Count::first);
}

}  // namespace

CounterValues::CounterValues(std::vector<value_type> counts) : counts_(std::move(counts)) {
  share_names(counts_.data(), counts_.data() + counts_.size());
  if (std::ranges::adjacent_find(counts_, std::greater_equal(), &Count::first) == counts_.end()) return;
  sort_by(counts_, &Count::first);
  counts_.erase(std::ranges::unique(counts_, {}, &Count::first).begin(), counts_.end());
}

uint64_t& CounterValues::operator[](std::string_view name) {
  auto place = place_of(counts_, name);
  if (place == counts_.end() || place->first != name) {
    place = counts_.emplace(place, name, 0);
    share_names(&*place, &*place + 1);
  }
  return place->second;
}

const uint64_t* lookup(const CounterValues& values, std::string_view name) {
  const auto place = place_of(values, name);
  return place != values.end() && place->first == name ? &place->second : nullptr;
}

}  // namespace railcheck
