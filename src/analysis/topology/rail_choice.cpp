// Groups the ports by model and transport, and picks the group with the most bandwidth for the GPUs. The
// working ports of that group are rails. A port that is down, slow or unconfigured is a rail only if it fills
// a gap among them.

#include "analysis/topology/rail_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/units.h"

namespace railcheck::analysis {
namespace {

using RailCandidates = std::vector<const RailCandidate*>;

// A port that shares no PCIe switch with a GPU counts for less. The workload's device lists break a tie.
constexpr double kFarWeight = 0.25;
constexpr double kExcludedWeight = 0.9;
// This many cards of one model are taken for rails, even if none has a link.
constexpr size_t kCardsThatImplyRails = 4;

template <typename Predicate>
RailCandidates ports_where(const RailCandidates& ports, const Predicate& matches) {
  return filtered(ports, [&](const RailCandidate* port) { return matches(*port); });
}

template <typename Predicate>
bool any_port(const RailCandidates& ports, const Predicate& matches) {
  return any_of(ports, [&](const RailCandidate* port) { return matches(*port); });
}

bool is_near(const RailCandidate& port) { return !port.near_gpus.empty(); }
bool has_link(const RailCandidate& port) { return port.linked; }

size_t count_cards(const RailCandidates& ports) { return distinct(ports, &RailCandidate::card).size(); }

double weight_of(const RailCandidate& port) {
  return (is_near(port) ? 1 : kFarWeight) * (port.listed == DeviceListMatch::excluded ? kExcludedWeight : 1);
}

bool same_kind(const RailCandidate& a, const RailCandidate& b) {
  return a.model == b.model && a.nic->transport == b.nic->transport;
}

bool same_build(const RailCandidate& a, const RailCandidate& b) {
  return std::tie(a.model, a.functions, a.bonded, a.board) ==
         std::tie(b.model, b.functions, b.bonded, b.board);
}

// The ports of one model and transport.
struct PortKind {
  RailCandidates ports;
  double rate = 0;         // the port rate that adds up to the most bandwidth
  double capacity = 0;     // weighted, as if its cards without a link had one
  bool front = false;      // every port with a link carries the default route
  bool in_service = true;  // some port has a link, or is expected to have one
};

double usual_rate(const RailCandidates& ports, bool by_total) {
  std::map<double, double> totals;
  for (const RailCandidate* port : ports)
    totals[port->rate] += port->nic->bandwidth.link_gbps.value_or(0) * weight_of(*port);
  const auto total = [&](const RailCandidate* one) {
    return std::pair(by_total ? totals[one->rate] : 0, one->rate);
  };
  return ports.empty() ? 0 : (*max_by(ports, total))->rate;
}

bool on_dead_card(const RailCandidate& port, const RailCandidates& all) {
  return !port.linked &&
         !any_port(all, [&](const RailCandidate& other) { return other.linked && other.card == port.card; });
}

// A card without a link counts as if one of its ports had one.
double capacity_of(const RailCandidates& ports, double presumed_gbps) {
  double capacity = 0;
  Strings dead_cards;
  for (const RailCandidate* port : ports) {
    if (!port->linked && (!on_dead_card(*port, ports) || has(dead_cards, port->card))) continue;
    if (!port->linked) dead_cards.push_back(port->card);
    const NicBandwidth& bandwidth = port->nic->bandwidth;
    const double gbps =
        bandwidth.link_gbps.value_or(std::min(presumed_gbps, bandwidth.pcie_gbps.value_or(presumed_gbps)));
    capacity += std::max(gbps, 1.0) * weight_of(*port);
  }
  return capacity;
}

PortKind describe_kind(const RailCandidates& ports, double fastest, bool gpus_seen) {
  const RailCandidates live = ports_where(ports, has_link);
  const RailCandidates inner =
      ports_where(live, [](const RailCandidate& port) { return !port.default_route; });
  const bool many_dead =
      count_cards(ports_where(ports, [&](const RailCandidate& port) { return on_dead_card(port, ports); })) >=
      kCardsThatImplyRails;
  const auto wanted = [](const RailCandidate& port) {
    return port.listed == DeviceListMatch::named ||
           (is_near(port) && port.listed != DeviceListMatch::excluded);
  };
  const double rate = usual_rate(inner.empty() ? live : inner, gpus_seen);
  return {.ports = ports,
          .rate = rate,
          .capacity = capacity_of(ports, live.empty() ? fastest : rate),
          .front = !live.empty() && inner.empty() && !many_dead,
          .in_service = !live.empty() || many_dead || any_port(ports, wanted)};
}

PortKind best_kind(const RailCandidates& all, bool gpus_seen) {
  const double fastest = usual_rate(all, false);
  const auto merit = [&](const PortKind& kind) {
    const double rate = any_port(kind.ports, has_link) ? kind.rate : fastest;
    return std::tuple(kind.in_service, !kind.ports[0]->nic->software, gpus_seen ? 0 : rate, kind.capacity);
  };
  std::optional<PortKind> inner;
  std::optional<PortKind> front;
  for (RailCandidates rest = all; !rest.empty();) {
    const auto is_like_first = [first = rest.front()](const RailCandidate* port) {
      return same_kind(*first, *port);
    };
    const RailCandidates ports = filtered(rest, is_like_first);
    std::erase_if(rest, is_like_first);
    PortKind kind = describe_kind(ports, fastest, gpus_seen);
    std::optional<PortKind>& best = kind.front ? front : inner;
    if (!best || merit(kind) > merit(*best)) best = std::move(kind);
  }
  if (!inner) return front.value_or(PortKind{});
  return front && (!inner->in_service || front->capacity > inner->capacity) ? *front : *inner;
}

class RailChoice {
 public:
  RailChoice(RailCandidates all, const Surroundings& surroundings)
      : all_(std::move(all)), machine_(surroundings), kind_(best_kind(all_, surroundings.machine_gpus > 0)) {
    by_switch_ = 3 * ports_where(kind_.ports, is_near).size() >= kind_.ports.size();
    some_attached_ = any_port(kind_.ports, [](const RailCandidate& port) { return port.attached; });
    some_addressed_ =
        any_port(kind_.ports, [&](const RailCandidate& port) { return port.addressed && !in_front(port); });
    pattern_ = commonest_build();
    std::stable_sort(all_.begin(), all_.end(),
                     [&](const RailCandidate* a, const RailCandidate* b) { return merit(*a) > merit(*b); });
  }

  void decide() {
    rails_ =
        ports_where(all_, [&](const RailCandidate& port) { return is_typical(port) || is_asked_for(port); });
    if (by_switch_) {
      fill_switches();
    } else {
      fill_count();
    }
    admit(ports_where(all_, [&](const RailCandidate& port) { return is_configured_second_port(port); }),
          all_.size());
    if (rails_.empty())
      rails_ =
          ports_where(kind_.ports, [&](const RailCandidate& port) { return same_build(port, *pattern_); });
    drop_excluded_surplus();
    for (const RailCandidate* port : all_) {
      std::tie(port->nic->role, port->nic->role_reason) =
          has(rails_, port) ? std::pair(NicRole::rail, why_rail(*port)) : other_role(*port);
    }
  }

 private:
  bool in_front(const RailCandidate& port) const { return port.default_route && !kind_.front; }
  bool is_slow(const RailCandidate& port) const { return port.rate > 0 && port.rate < kind_.rate; }
  bool is_detached(const RailCandidate& port) const { return !port.attached && some_attached_; }
  bool is_misplaced(const RailCandidate& port) const { return by_switch_ && !is_near(port); }

  bool works(const RailCandidate& port) const {
    return port.linked && !is_slow(port) && !is_detached(port) && (port.addressed || !some_addressed_);
  }
  bool is_sound(const RailCandidate& port) const {
    return same_kind(port, *kind_.ports[0]) && works(port) && !in_front(port) && !is_misplaced(port);
  }
  bool is_typical(const RailCandidate& port) const { return is_sound(port) && same_build(port, *pattern_); }
  bool is_asked_for(const RailCandidate& port) const {
    return port.listed == DeviceListMatch::named && same_kind(port, *pattern_) &&
           same_build(port, *pattern_) && !is_slow(port) && (!port.model.empty() || !in_front(port));
  }
  // The other port of a rail's card, given an address but without a link.
  bool is_configured_second_port(const RailCandidate& port) const {
    return !port.linked && port.nic->subnet && !in_front(port) && port.listed != DeviceListMatch::excluded &&
           !kind_.front &&
           any_port(rails_, [&](const RailCandidate& rail) { return rail.card == port.card; });
  }

  const RailCandidate* commonest_build() const {
    RailCandidates examples;  // the first port of each build, sound and not
    for (const RailCandidate* port : kind_.ports) {
      const auto same = [&](const RailCandidate& other) {
        return same_build(other, *port) && is_sound(other) == is_sound(*port);
      };
      if (!any_port(examples, same)) examples.push_back(port);
    }
    const auto support = [&](const RailCandidate* one) {
      const RailCandidates alike = ports_where(kind_.ports, [&](const RailCandidate& port) {
        return same_build(port, *one) && !is_slow(port) && !in_front(port) && !is_misplaced(port);
      });
      const size_t cards = count_cards(alike);
      return std::tuple(any_port(alike, has_link) || cards >= kCardsThatImplyRails, cards, is_sound(*one),
                        one->bonded);
    };
    return *max_by(examples, support);
  }

  // Of several ports that could fill one gap, the likeliest is a card that is dead altogether; then a link at
  // half rate, a dead second port, and a link that is slower still.
  std::array<bool, 8> merit(const RailCandidate& port) const {
    return {same_build(port, *pattern_),
            is_sound(port),
            !in_front(port),
            port.listed != DeviceListMatch::excluded,
            port.addressed,
            port.functions > 0 && on_dead_card(port, kind_.ports),
            port.linked && 2 * port.rate >= kind_.rate,
            !port.linked};
  }

  // Whether it could be a rail with a fault, or a different card fitted in a rail's place.
  bool could_be_rail(const RailCandidate& port) const {
    if (port.nic->software != pattern_->nic->software) return false;
    if (is_detached(port)) return machine_.confined && rails_.size() < wanted(machine_.own_gpus);
    if (works(port) && port.nic->transport == pattern_->nic->transport) {
      return !in_front(port) || port.model == pattern_->model;
    }
    return !in_front(port) && port.model == pattern_->model && port.functions == pattern_->functions;
  }

  size_t wanted(size_t gpus) const {
    return static_cast<size_t>(std::ceil(ports_per_gpu_ * static_cast<double>(gpus)));
  }

  void admit(const RailCandidates& ports, size_t room) {
    for (const RailCandidate* port : ports) {
      if (room == 0 || has(rails_, port) || !could_be_rail(*port)) continue;
      rails_.push_back(port);
      --room;
    }
  }

  static size_t shortfall(size_t have, size_t want) { return want > have ? want - have : 0; }

  // Each switch should have as many rails for its GPUs as most switches do.
  void fill_switches() {
    const std::vector<Strings> switches = distinct(ports_where(all_, is_near), &RailCandidate::near_gpus);
    std::vector<double> ratios;
    for (const Strings& gpus : switches) {
      const size_t typical =
          ports_where(rails_, [&](const RailCandidate& port) { return port.near_gpus == gpus; }).size();
      if (typical > 0) ratios.push_back(static_cast<double>(typical) / static_cast<double>(gpus.size()));
    }
    std::sort(ratios.begin(), ratios.end());
    if (!ratios.empty()) ports_per_gpu_ = ratios[ratios.size() / 2];

    for (const Strings& gpus : switches) {
      const auto is_here = [&](const RailCandidate& port) { return port.near_gpus == gpus; };
      const RailCandidates here = ports_where(all_, [&](const RailCandidate& port) {
        return is_here(port) && (port.near_own_gpu || !is_detached(port));
      });
      const size_t cards = count_cards(
          ports_where(here, [&](const RailCandidate& port) { return same_build(port, *pattern_); }));
      const size_t places = std::max(wanted(gpus.size()), std::min(cards, gpus.size()));
      admit(here, shortfall(ports_where(rails_, is_here).size(), places));
    }
    const auto in_wrong_slot = [&](const RailCandidate& port) {
      return is_misplaced(port) && works(port) && !in_front(port) && same_build(port, *pattern_);
    };
    admit(ports_where(all_, in_wrong_slot), shortfall(rails_.size(), wanted(machine_.machine_gpus)));
  }

  bool fits_a_gap(const RailCandidate& port) const {
    if (works(port)) return true;
    if (port.listed == DeviceListMatch::excluded || port.bonded != pattern_->bonded) return false;
    if (port.addressed && port.nic->transport != Transport::infiniband) return true;
    // An idle second port is a gap only where other cards use theirs.
    const bool second = any_port(rails_, [&](const RailCandidate& rail) { return rail.card == port.card; });
    return !second || count_cards(rails_) < rails_.size();
  }

  bool is_likely_rail(const RailCandidate& port) const {
    if (!fits_a_gap(port) || !could_be_rail(port) || is_detached(port)) return false;
    if (port.nic->transport != pattern_->nic->transport) return false;
    // A single working port is too little evidence that a card with neither link nor address is a rail.
    const bool bare = !port.linked && !port.addressed && !port.nic->software;
    if (bare && rails_.size() == 1 && machine_.machine_gpus <= 1 && all_.size() <= kCardsThatImplyRails)
      return false;
    if (in_front(port)) return port.nic->rdma_mtu == pattern_->nic->rdma_mtu;
    return !is_slow(port) || (!port.model.empty() && same_build(port, *pattern_));
  }

  // Without PCIe switches, expects a whole number of rails for each GPU, or else a power of two.
  void fill_count() {
    const size_t have = rails_.size();
    const size_t gpus = machine_.machine_gpus;
    const RailCandidates others =
        ports_where(all_, [&](const RailCandidate& port) { return !has(rails_, &port); });
    const RailCandidates likely =
        ports_where(others, [&](const RailCandidate& port) { return is_likely_rail(port); });
    size_t places = gpus > 0 && have >= gpus ? (have + gpus - 1) / gpus * gpus : std::bit_ceil(have);
    if (have == 0 || 2 * places <= have + likely.size()) {
      places = std::bit_floor(have + likely.size());
      admit(likely, shortfall(have, places));
    }
    admit(ports_where(others, [&](const RailCandidate& port) { return fits_a_gap(port); }),
          shortfall(rails_.size(), std::max(places, machine_.expected_rails)));
  }

  // Where every GPU has its rail without them, the ports that the workload leaves out serve something else.
  void drop_excluded_surplus() {
    const RailCandidates kept = ports_where(
        rails_, [](const RailCandidate& port) { return port.listed != DeviceListMatch::excluded; });
    const size_t surplus = rails_.size() - kept.size();
    if (machine_.machine_gpus > 0 && kept.size() >= wanted(machine_.machine_gpus) &&
        2 * surplus <= kept.size() && kept.size() % machine_.machine_gpus == 0) {
      rails_ = kept;
    }
  }

  std::string why_rail(const RailCandidate& port) const {
    std::string place =
        is_near(port) ? "shares a PCIe switch with a GPU" : "one of the fastest group of similar ports";
    if (is_typical(port)) return place;
    if (is_asked_for(port)) return "the workload names it";
    place = is_near(port) ? "in a rail's place beside a GPU" : "completes the set of rails";
    if (!port.linked) return place + ", though it has no link";
    return is_slow(port) ? place + ", though it is slower than the others" : place;
  }

  std::pair<NicRole, std::string> other_role(const RailCandidate& port) const {
    if (!port.attached && (some_attached_ || machine_.confined)) {
      return {NicRole::foreign, "its interface is in another network namespace"};
    }
    if (!port.linked) return {NicRole::spare, "no link, and no rail is missing in its place"};
    if (port.default_route) return {NicRole::front_end, "carries the default route"};
    if (!port.addressed) return {NicRole::spare, "no address, and no rail is missing in its place"};
    if (is_slow(port)) {
      return {NicRole::front_end,
              fmt::format("{}, where the rails have {}", format_gbps(port.rate), format_gbps(kind_.rate))};
    }
    if (is_misplaced(port)) return {NicRole::front_end, "shares no PCIe switch with a GPU, as the rails do"};
    if (is_typical(port)) return {NicRole::front_end, "the workload leaves it out, and each GPU has a rail"};
    return {NicRole::front_end, "another kind of card than the rails"};
  }

  RailCandidates all_;  // the likeliest rails first
  Surroundings machine_;
  PortKind kind_;
  bool by_switch_ = false;
  bool some_attached_ = false;
  bool some_addressed_ = false;
  const RailCandidate* pattern_ = nullptr;  // a port with the model and board of most rails
  double ports_per_gpu_ = 1;
  RailCandidates rails_;
};

}  // namespace

void choose_rails(const std::vector<RailCandidate>& candidates, const Surroundings& surroundings) {
  RailCandidates all = transformed(candidates, [](const RailCandidate& port) { return &port; });
  if (!all.empty()) RailChoice(std::move(all), surroundings).decide();
}

}  // namespace railcheck::analysis
