#include "analysis/blame/incast_plan.h"

#include <map>
#include <set>

namespace railcheck::analysis {
namespace {

constexpr size_t kLargestIncastGroup = 8;
// Each sender needs a worker at the receiver, and in GPU memory each worker needs a context.
constexpr size_t kMostIncastSenders = 4;

void add_turns(const IncastGroup& group, const PortMask& receivers, size_t first_round,
               std::vector<Round>& rounds) {
  size_t round = first_round;
  for (size_t index = 0; index < group.size(); ++index) {
    if (!receivers[group[index]]) continue;
    if (round == rounds.size()) rounds.emplace_back();
    for (size_t back = 1; back <= std::min(kMostIncastSenders, group.size() - 1); ++back)
      rounds[round].push_back({group[(index + group.size() - back) % group.size()], group[index]});
    ++round;
  }
}

}  // namespace

std::vector<IncastGroup> incast_groups(const Layout& layout, const PortMask& usable, size_t most_targets) {
  // A node's second port on a rail meets the other nodes' second ports.
  std::map<std::pair<size_t, size_t>, IncastGroup> pools;  // by rail, and by that ordinal
  std::map<std::pair<size_t, size_t>, size_t> ordinals;    // by rail and node
  std::set<size_t> taken;
  for (size_t number = 0; number < layout.ports.size(); ++number) {
    const Port& port = layout.ports[number];
    if (usable[number] && taken.insert(port.physical).second)
      pools[{port.rail, ordinals[{port.rail, port.node}]++}].push_back(number);
  }
  const size_t largest = std::min(kLargestIncastGroup, most_targets);
  std::vector<IncastGroup> groups;
  for (auto& [key, pool] : pools) {
    std::ranges::stable_sort(pool, {}, [&](size_t port) { return layout.ports[port].group; });
    const size_t count = (pool.size() + largest - 1) / largest;
    const size_t first = groups.size();
    groups.resize(first + count);
    for (size_t index = 0; index < pool.size(); ++index)
      groups[first + (index * count / pool.size())].push_back(pool[index]);
  }
  std::erase_if(groups, [](const IncastGroup& group) { return group.size() < kFewestIncastNodes; });
  std::ranges::stable_sort(groups, {},
                           [&](const IncastGroup& group) { return layout.ports[group.front()].target; });
  return groups;
}

Paths incast_rings(const std::vector<IncastGroup>& groups) {
  Paths paths;
  for (const IncastGroup& group : groups) {
    for (size_t index = 0; index < group.size(); ++index)
      paths.push_back({group[index], group[(index + 1) % group.size()]});
  }
  return paths;
}

std::vector<Round> incast_rounds(const Layout& layout, const std::vector<IncastGroup>& groups,
                                 const PortMask& receivers, size_t most_targets) {
  std::vector<Round> rounds;
  std::set<size_t> cohort;
  size_t first_round = 0;  // of the cohort
  for (const IncastGroup& group : groups) {
    if (std::ranges::none_of(group, [&](size_t port) { return receivers[port]; })) continue;
    const size_t newcomers = std::ranges::count_if(
        group, [&](size_t port) { return !cohort.contains(layout.ports[port].target); });
    if (cohort.size() + newcomers > most_targets) {
      cohort.clear();
      first_round = rounds.size();
    }
    for (const size_t port : group) cohort.insert(layout.ports[port].target);
    add_turns(group, receivers, first_round, rounds);
  }
  return rounds;
}

}  // namespace railcheck::analysis
