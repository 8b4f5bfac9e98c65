#include "analysis/blame/plan.h"

#include <map>
#include <set>
#include <tuple>

namespace railcheck::analysis {
namespace {

using Pool = std::vector<size_t>;  // ports that may meet, neighbours in the fabric side by side

// One prefill target is not made to meet a hundred decode targets, one after the other.
constexpr size_t kMostMeetings = 12;
constexpr size_t kFewestPartners = 2;  // below that, a bad path cannot be told from a bad NIC

// How poor a partner is; the same role, where there are two, adds one.
constexpr int kOtherNode = 0;
constexpr int kOtherNic = 2;
constexpr int kSameNic = 4;
constexpr int kItself = 6;

void sort_by_place(const Layout& layout, Pool& pool) {
  sort_by(pool, [&](size_t port) { return std::pair(layout.ports[port].group, layout.ports[port].node); });
}

// One for each rail that spans nodes, and one for all other ports.
std::vector<Pool> pools_of(const Layout& layout, const PortMask& usable) {
  std::vector<Pool> rails(layout.rails.size());
  for (size_t port = 0; port < layout.ports.size(); ++port) {
    if (usable[port]) rails[layout.ports[port].rail].push_back(port);
  }
  std::vector<Pool> pools;
  Pool lonely;
  for (Pool& rail : rails) {
    const bool spans_nodes =
        any_of(rail, [&](size_t port) { return layout.leaves_node({rail.front(), port}); });
    if (spans_nodes || (!rail.empty() && layout.ports[rail.front()].side_channel)) {
      pools.push_back(std::move(rail));
    } else {
      append(lonely, std::move(rail));
    }
  }
  if (!lonely.empty()) pools.push_back(std::move(lonely));
  for (Pool& pool : pools) sort_by_place(layout, pool);
  return pools;
}

// Pairs the ports of one pool. They are known here by their places in it.
class Matchmaker {
 public:
  Matchmaker(const Layout& layout, const Pool& pool, bool heed_roles)
      : layout_(layout), pool_(pool), met_(pool.size()) {
    const auto has_role = [&](std::string_view role) {
      return any_of(pool, [&](size_t port) { return layout.ports[port].role == role; });
    };
    two_roles_ = heed_roles && has_role("prefill") && has_role("decode");
    for (size_t other = 0; other < pool.size(); ++other) best_ = std::min(best_, distance(0, other));
  }

  // The first step pairs ports far apart. The next two close a ring of neighbours, so that the paths
  // connect the whole pool and any split of it shows.
  void meet_a_few(size_t partners) {
    std::map<size_t, size_t> sharers;
    for (const size_t port : pool_) ++sharers[layout_.ports[port].physical];
    std::vector<size_t> wanted;
    for (const size_t port : pool_) {
      const size_t sharing = sharers[layout_.ports[port].physical];
      wanted.push_back((partners + sharing - 1) / sharing);
    }
    for (size_t step = 0; step < std::min(partners, pool_.size()); ++step) {
      const size_t start = step == 2 && pool_.size() % 2 == 0 ? 1 : 0;  // an odd pool shifts by itself
      match(start, step == 0 ? pool_.size() / 2 : std::max<size_t>(step, 2) - 1, wanted);
    }
    for (size_t place = 0; place < pool_.size(); ++place)
      top_up(place, std::min(wanted[place], kFewestPartners));
  }

  // The circle method, which needs the fewest rounds.
  void meet_all() {
    const size_t circle = pool_.size() - 1 + pool_.size() % 2;
    for (size_t turn = 0; turn < circle; ++turn) {
      for (size_t step = 0; step <= circle / 2; ++step) {
        const size_t a = (turn + step) % circle;
        const size_t b = step == 0 ? circle : (turn + circle - step) % circle;
        if (b < pool_.size() && distance(a, b) <= best_) pair(a, b);
      }
    }
    for (size_t place = 0; place < pool_.size(); ++place) top_up(place, 1);
  }

  // A poorer partner than the pool's best is taken only by a port that has none.
  void top_up(size_t place, size_t wanted, int nearest = kOtherNode) {
    while (met_[place].size() < wanted) {
      std::tuple<int, size_t, size_t> choice{kItself + 1, 0, 0};
      for (size_t step = 0; step < pool_.size(); ++step) {
        const size_t other = (place + step) % pool_.size();
        if (met_[other].size() >= kMostMeetings || has(met_[place], other) ||
            distance(place, other) < nearest)
          continue;
        choice = std::min(choice, {distance(place, other), met_[other].size(), step});
      }
      const int how_poor = std::get<0>(choice);
      if (how_poor > kItself || (how_poor > best_ && !met_[place].empty())) return;
      pair(place, (place + std::get<2>(choice)) % pool_.size());
    }
  }

  void recall(size_t place, size_t other) { add_unique(met_[place], other); }
  const Paths& pairs() const { return pairs_; }

 private:
  int distance(size_t a, size_t b) const {
    if (a == b) return kItself;
    const Port& one = layout_.ports[pool_[a]];
    const Port& other = layout_.ports[pool_[b]];
    const int same_role = two_roles_ && !one.role.empty() && one.role == other.role ? 1 : 0;
    if (one.node != other.node) return kOtherNode + same_role;
    return (one.physical != other.physical ? kOtherNic : kSameNic) + same_role;
  }

  void pair(size_t a, size_t b) {
    recall(a, b);
    recall(b, a);
    pairs_.push_back({pool_[a], pool_[b]});
  }

  // Each port takes the first free partner from `offset` places on. Those that were left out go first.
  void match(size_t start, size_t offset, const std::vector<size_t>& wanted) {
    const size_t size = pool_.size();
    std::vector<size_t> order;
    std::vector<bool> taken;
    for (size_t place = 0; place < size; ++place) {
      order.push_back((start + place) % size);
      taken.push_back(met_[place].size() >= wanted[place]);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return met_[a].size() < met_[b].size(); });
    for (const size_t place : order) {
      for (size_t step = 0; step < size && !taken[place]; ++step) {
        const size_t other = (place + offset + step) % size;
        if (taken[other] || distance(place, other) > best_ || has(met_[place], other)) continue;
        pair(place, other);
        taken[place] = taken[other] = true;
      }
    }
  }

  const Layout& layout_;
  const Pool& pool_;
  std::vector<std::vector<size_t>> met_;
  bool two_roles_ = false;
  int best_ = kItself;
  Paths pairs_;
};

// Every other rail starts the other way round, so that a node's rails do not all send in the same round.
void add_both_ways(const Layout& layout, const Paths& pairs, Paths& paths) {
  for (const Path pair : pairs) {
    const Path first = layout.ports[pair.from].rail % 2 == 0 ? pair : pair.reversed();
    paths.push_back(first);
    if (first.from != first.to) paths.push_back(first.reversed());
  }
}

// The usable ports of each target or node.
std::vector<Pool> ports_by(const Layout& layout, const PortMask& usable, size_t Port::* owner,
                           size_t owners) {
  std::vector<Pool> ports(owners);
  for (size_t port = 0; port < layout.ports.size(); ++port) {
    if (usable[port] && !layout.ports[port].side_channel) ports[layout.ports[port].*owner].push_back(port);
  }
  return ports;
}

// Pairs of targets or nodes, each standing as its first port.
Paths pair_owners(const Layout& layout, const std::vector<Pool>& owned, size_t partners, bool heed_roles) {
  Pool firsts;
  for (const Pool& ports : owned) {
    if (!ports.empty()) firsts.push_back(ports.front());
  }
  if (firsts.size() < 2) return {};
  sort_by_place(layout, firsts);
  Matchmaker matchmaker(layout, firsts, heed_roles);
  matchmaker.meet_a_few(partners);
  return matchmaker.pairs();
}

// Rail for rail, each physical port once.
Paths match_rails(const Layout& layout, const Pool& senders, const Pool& receivers) {
  Paths paths;
  std::set<size_t> busy;
  for (const size_t from : senders) {
    for (const size_t to : receivers) {
      const size_t sender = layout.ports[from].physical;
      const size_t receiver = layout.ports[to].physical;
      if (layout.crosses_rails({from, to}) || busy.contains(sender) || busy.contains(receiver)) continue;
      busy.insert({sender, receiver});
      paths.push_back({from, to});
    }
  }
  return paths;
}

// Shift by shift, which packs into the fewest rounds. An answer has to come back, so one way round will do.
Paths across_rails(const Layout& layout, const Pool& one, const Pool& other) {
  Paths paths;
  for (size_t shift = 0; shift < other.size(); ++shift) {
    for (size_t place = 0; place < one.size(); ++place) {
      const Path path{one[place], other[(place + shift) % other.size()]};
      if (layout.crosses_rails(path)) paths.push_back(shift % 2 == 1 ? path : path.reversed());
    }
  }
  return paths;
}

// Deals the pairs of rails out among the pairs of targets.
Paths one_for_each_rail_pair(const Layout& layout, const std::vector<Paths>& choices) {
  Paths paths;
  std::set<std::pair<size_t, size_t>> tried;
  for (size_t before = kNone; before != paths.size();) {
    before = paths.size();
    for (const Paths& choice : choices) {
      const Path* path = find_where(choice, [&](Path candidate) {
        return tried.insert(std::minmax(layout.ports[candidate.from].rail, layout.ports[candidate.to].rail))
            .second;
      });
      if (path != nullptr) paths.push_back(*path);
    }
  }
  return paths;
}

}  // namespace

Paths plan_matrix(const Layout& layout, const PortMask& usable, int partners) {
  Paths paths;
  for (const Pool& pool : pools_of(layout, usable)) {
    Matchmaker matchmaker(layout, pool, partners != kAllPartners);
    if (partners == kAllPartners) {
      matchmaker.meet_all();
    } else {
      matchmaker.meet_a_few(static_cast<size_t>(partners));
    }
    add_both_ways(layout, matchmaker.pairs(), paths);
  }
  return paths;
}

Paths plan_replacements(const Layout& layout, const PortMask& usable, const Paths& planned, const Paths& done,
                        const Paths& unrouted) {
  std::set<Path> finished(done.begin(), done.end());
  finished.insert(unrouted.begin(), unrouted.end());
  Paths paths;
  std::vector<size_t> wanted(layout.ports.size());
  for (const Path path : planned) {
    ++wanted[path.from];
    if (usable[path.from] && usable[path.to] && !finished.contains(path)) paths.push_back(path);
  }
  std::vector<bool> cut_off(layout.ports.size());
  for (const Path path : unrouted) cut_off[path.from] = cut_off[path.to] = true;

  Paths meetings = done;
  append(meetings, paths);
  for (const Pool& pool : pools_of(layout, usable)) {
    std::vector<size_t> place_of(layout.ports.size(), kNone);
    for (size_t place = 0; place < pool.size(); ++place) place_of[pool[place]] = place;
    Matchmaker matchmaker(layout, pool, true);
    for (const Path path : meetings) {
      if (place_of[path.from] == kNone || place_of[path.to] == kNone) continue;
      matchmaker.recall(place_of[path.from], place_of[path.to]);
      matchmaker.recall(place_of[path.to], place_of[path.from]);
    }
    for (size_t place = 0; place < pool.size(); ++place) {
      const size_t port = pool[place];
      matchmaker.top_up(place, cut_off[port] ? 1 : wanted[port], cut_off[port] ? kSameNic : kOtherNode);
    }
    add_both_ways(layout, matchmaker.pairs(), paths);
  }
  return paths;
}

Paths plan_cross_rail(const Layout& layout, const PortMask& usable, const std::vector<bool>& must_cross) {
  const std::vector<Pool> owned = ports_by(layout, usable, &Port::target, layout.targets.size());
  // With one NIC each, a target's only partner might be on its own rail.
  const bool one_each = all_of(owned, [](const Pool& ports) { return ports.size() < 2; });
  Paths required;
  std::vector<Paths> optional;
  for (const Path pair : pair_owners(layout, owned, one_each ? 3 : 1, true)) {
    const size_t one = layout.ports[pair.from].target;
    const size_t other = layout.ports[pair.to].target;
    if (one == other) continue;
    Paths paths = across_rails(layout, owned[one], owned[other]);
    if (must_cross[one] || must_cross[other]) {
      append(required, std::move(paths));
    } else {
      optional.push_back(std::move(paths));
    }
  }
  if (required.empty()) return one_for_each_rail_pair(layout, optional);
  for (size_t target = 0; target < owned.size(); ++target) {
    for (size_t place = 1; must_cross[target] && place < owned[target].size(); place += 2) {
      required.push_back({owned[target][place - 1], owned[target][place]});
    }
  }
  return required;
}

Paths plan_all_rails(const Layout& layout, const PortMask& usable) {
  const std::vector<Pool> owned = ports_by(layout, usable, &Port::node, layout.nodes.size());
  Paths paths;
  for (const Path pair : pair_owners(layout, owned, 1, false)) {
    if (!layout.leaves_node(pair)) continue;
    const Paths rails =
        match_rails(layout, owned[layout.ports[pair.from].node], owned[layout.ports[pair.to].node]);
    if (rails.size() < 2) continue;
    append(paths, rails);
    for (const Path path : rails) paths.push_back(path.reversed());
  }
  return paths;
}

Paths paths_between(const Layout& layout, const PortMask& usable, size_t from_node, size_t to_node) {
  const std::vector<Pool> owned = ports_by(layout, usable, &Port::node, layout.nodes.size());
  return match_rails(layout, owned[from_node], owned[to_node]);
}

}  // namespace railcheck::analysis
