#include "analysis/topology/bond.h"

#include <algorithm>
#include <map>

namespace railcheck::analysis {
namespace {

// The kernel's own limit. It also ends a loop in a hand-made tree.
constexpr int kMaxNesting = 8;

bool is_bond(const Interface& interface) { return interface.bond || interface.kind == "bond"; }

// The interface and everything under it, upper ones first.
std::vector<const Interface*> stack_from(const Host& host, const Interface& top) {
  std::vector<const Interface*> stack = {&top};
  size_t next = 0;
  for (int depth = 0; depth < kMaxNesting; ++depth) {
    for (const size_t end = stack.size(); next < end; ++next) {
      Strings names = stack[next]->lower;
      if (const std::optional<Bond>& bond = stack[next]->bond) {
        for (const BondMember& member : bond->members) add_unique(names, member.name);
      }
      for (const std::string& name : names) {
        if (const Interface* lower = host.interface(name)) add_unique(stack, lower);
      }
    }
  }
  return stack;
}

bool member_is_down(const Host& host, const BondMember& member) {
  if (member.up.known()) return !*member.up;
  const Interface* interface = host.interface(member.name);
  return interface != nullptr && interface->running.is(false);
}

// The kernel marks the members of every other aggregator as backups.
std::optional<int> working_aggregator(const Host& host, const Bond& bond) {
  std::map<int, int> weight;
  for (const BondMember& member : bond.members) {
    if (!member.aggregator.known() || member_is_down(host, member)) continue;
    weight[*member.aggregator] += member.active.is(false) ? 0 : 1;
  }
  const auto* best = max_by(weight, [](const auto& entry) { return entry.second; });
  return best == nullptr ? std::nullopt : std::optional(best->first);
}

void add_speeds(const Host& host, const Interface& bond, size_t members, BondState& state) {
  double sum = 0;
  double fastest = 0;
  bool all_known = !state.live.empty();
  for (const std::string& name : state.live) {
    const Interface* member = host.interface(name);
    const std::optional<double> gbps = member == nullptr ? std::nullopt : speed_gbps(*member);
    all_known = all_known && gbps;
    sum += gbps.value_or(0);
    fastest = std::max(fastest, gbps.value_or(0));
  }
  state.gbps = speed_gbps(bond);
  if (!state.gbps && all_known) state.gbps = state.aggregates ? sum : fastest;
  if (fastest > 0) state.full_gbps = state.aggregates ? fastest * static_cast<double>(members) : fastest;
}

}  // namespace

BondState bond_state(const Host& host, const Interface& bond) {
  BondState state;
  const Bond details = bond.bond.value_or(Bond{});
  state.aggregates = !details.mode.is("active-backup") && !details.mode.is("broadcast");
  const std::optional<int> aggregator = working_aggregator(host, details);
  for (const BondMember& member : details.members) {
    if (member_is_down(host, member)) {
      state.down.push_back(member.name);
    } else if (member.aggregator.known() && *member.aggregator != aggregator) {
      state.strays.push_back(member.name);
    } else {
      (member.active.is(false) ? state.standby : state.live).push_back(member.name);
    }
  }
  add_speeds(host, bond, details.members.size(), state);
  return state;
}

const Interface* bond_of(const Host& host, const Interface& interface) {
  for (const Interface* layer : stack_from(host, interface)) {
    if (is_bond(*layer)) return layer;
  }
  const Interface* master = host.interface(interface.master);
  return master != nullptr && is_bond(*master) ? master : nullptr;
}

std::vector<const Interface*> ports_under(const Host& host, const Interface& interface) {
  return filtered(stack_from(host, interface), [](const Interface* layer) {
    return layer->kind.empty() && !layer->bond && layer->lower.empty();
  });
}

std::optional<double> speed_gbps(const Interface& interface) {
  const bool invented = interface.kind == "veth" || interface.kind == "tun" || interface.kind == "netkit";
  if (invented || interface.speed_mbps.value_or(0) <= 0) return std::nullopt;
  return *interface.speed_mbps / 1000.0;
}

}  // namespace railcheck::analysis
