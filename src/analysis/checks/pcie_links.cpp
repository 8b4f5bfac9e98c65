// The speed and width of every PCIe link that a rail's or a GPU's traffic crosses.

#include <cmath>
#include <set>

#include "analysis/checks/areas.h"
#include "analysis/checks/rails.h"
#include "analysis/topology/data_direct.h"
#include "model/faulty_part.h"

namespace railcheck::analysis::checks {
namespace {

// A link is too slow for a rail if it carries less than this share of the rail's rate.
constexpr double kEnoughPayload = 0.9;
constexpr int kBusyPercent = 10;

// A link, with the first rail, or else the first GPU, that depends on it.
struct UsedLink {
  PcieHop hop;
  const Nic* nic = nullptr;
  const Gpu* gpu = nullptr;
  bool own = false;                   // the device's own link, and not a switch's above it
  std::optional<double> needed_gbps;  // empty if no traffic between a rail and its GPU crosses it

  const std::string& subject() const { return nic != nullptr ? nic->name : gpu->name; }
  std::string place() const { return own ? subject() : std::string(kSwitchAbove) + subject(); }
};

// A GPU's share of its rails, whatever PCIe makes of it.
std::optional<double> rail_share_gbps(const CheckContext& context, const Gpu& gpu) {
  double gbps = 0;
  for (const size_t index : gpu.nics) {
    const Nic& nic = context.topology.nics[index];
    gbps += nic.bandwidth.gbps.value_or(0) / static_cast<double>(gpus_on(context, nic).size());
  }
  return gbps > 0 ? std::optional(gbps) : std::nullopt;
}

// A GPU on NVLink-C2C, or inside its processor, has a PCIe link in name only.
bool has_token_link(const Host& host, const Gpu& gpu) {
  if (gpu.has_c2c()) return true;
  return gpu.pci->link.max_width.is(1) || contains(gpu.model, "GB10") ||
         (host.system.arch.is("aarch64") && gpu.pci->link.width.is(1));
}

std::vector<UsedLink> used_links(const CheckContext& context) {
  std::vector<UsedLink> links;
  const auto add = [&](const PciDevice& device, const PciDevice* partner, const Nic* nic, const Gpu* gpu) {
    const std::vector<PcieHop> hops = pcie_hops(context.host, device);
    const std::vector<PcieHop> path = partner ? pcie_hops_between(context.host, device, *partner) : hops;
    for (const PcieHop& hop : hops) {
      const bool own = &hop == &hops.front();
      // A hypervisor invents the bridges; what it passes through is the device's own reading.
      if (!own && context.host.system.guest.is(true)) break;
      const std::string card = card_of(*hop.device);
      const auto same = [&](const UsedLink& link) { return is_on_card(*link.hop.device, card); };
      const auto crossed = [&](const PcieHop& other) { return other.device == hop.device; };
      if (any_of(links, same)) continue;
      UsedLink& link = links.emplace_back(UsedLink{hop, nic, gpu, own});
      if (any_of(path, crossed)) {
        link.needed_gbps = nic != nullptr ? nic->bandwidth.link_gbps : rail_share_gbps(context, *gpu);
      }
    }
  };
  std::set<std::string> cards;
  for (const Nic* nic : working_rails(context)) {
    // The links of a card's further functions have been listed with its first.
    if (nic->pci == nullptr || !cards.insert(card_of(*nic->pci)).second) continue;
    const std::vector<const Gpu*> gpus = gpus_on(context, *nic);
    const PciDevice* partner = gpus.empty() ? nullptr : gpus.front()->pci;
    // GB300's rails are not meant to fit the links up to the CPU. gpu.data-direct says if they have to.
    if (nic->data_direct == true || analysis::needs_data_direct(context.topology, *nic)) partner = nic->pci;
    add(*nic->pci, partner, nic, nullptr);
  }
  for (const Gpu& gpu : context.topology.gpus) {
    if (gpu.pci == nullptr || has_token_link(context.host, gpu)) continue;
    add(*gpu.pci, gpu.nics.empty() ? nullptr : context.topology.nics[gpu.nics.front()].pci, nullptr, &gpu);
  }
  return links;
}

// Width and speed are judged alike.
struct LinkAspect {
  std::string_view noun;
  std::string_view file;
  std::string_view reader;  // prints the whole number that the file starts with
  std::optional<double> (*current)(const PcieHop&);
  std::optional<double> (*best)(const PcieHop&);
  double (*own_best)(const PcieLink&);
  std::string (*describe)(double);
};

constexpr LinkAspect kLinkWidth{
    "width",
    "current_link_width",
    "cat",
    [](const PcieHop& hop) { return std::optional<double>(hop.width); },
    [](const PcieHop& hop) { return std::optional<double>(hop.best_width); },
    [](const PcieLink& link) { return static_cast<double>(link.max_width.value_or(0)); },
    [](double width) { return fmt::format("x{}", static_cast<int>(width)); }};

constexpr LinkAspect kLinkSpeed{"speed",
                                "current_link_speed",
                                "grep -ho '^[0-9]*'",
                                [](const PcieHop& hop) { return hop.speed_gts; },
                                [](const PcieHop& hop) { return hop.best_speed_gts; },
                                [](const PcieLink& link) { return link.max_speed_gts.value_or(0); },
                                [](double gts) { return fmt::format("Gen{}", pcie_generation(gts)); }};

bool is_busy(const Gpu& gpu) {
  return gpu.nvml != nullptr && gpu.nvml->performance_state.is(0) &&
         gpu.nvml->utilization_percent.value_or(0) >= kBusyPercent;
}

// Too slow for the rail or GPU that depends on it. A GPU is taken at its full speed unless that is the fault.
std::optional<double> throttled_gbps(const UsedLink& link, const LinkAspect& aspect) {
  const bool may_idle = link.gpu != nullptr && &aspect == &kLinkWidth;
  const double full_speed = link.hop.best_speed_gts.value_or(link.hop.device->link.max_speed_gts.value_or(0));
  const double speed = may_idle ? full_speed : link.hop.speed_gts.value_or(0);
  if (speed <= 0 || !link.hop.width || !link.needed_gbps) return std::nullopt;
  const double gbps = pcie_payload_gbps(speed, *link.hop.width);
  return gbps < kEnoughPayload * *link.needed_gbps ? std::optional(gbps) : std::nullopt;
}

// How many links of the same kind of device have that value, and how many there are.
std::pair<size_t, size_t> count_like_links(const UsedLink& link, const std::vector<UsedLink>& links,
                                           const LinkAspect& aspect, double value) {
  std::pair<size_t, size_t> counts;
  for (const UsedLink& other : links) {
    const bool like = other.own == link.own && (other.nic == nullptr) == (link.nic == nullptr) &&
                      !differ(other.hop.device->device, link.hop.device->device);
    counts.first += like && aspect.current(other.hop) == value ? 1 : 0;
    counts.second += like ? 1 : 0;
  }
  return counts;
}

Finding degraded_link(const CheckContext& context, const UsedLink& link, const std::vector<UsedLink>& links,
                      const LinkAspect& aspect, double best) {
  const double current = *aspect.current(link.hop);
  const std::string& address = link.hop.device->address;
  const std::optional<double> throttled = throttled_gbps(link, aspect);
  std::string loss = "Copies to and from host memory are slower.";
  if (throttled) {
    loss = fmt::format("The link can carry {} of the rail's {}.", format_number(*throttled),
                       format_gbps(*link.needed_gbps));
  } else if (link.nic != nullptr && link.needed_gbps) {
    loss = "The link still carries the rail's rate, but a link that trains low is often about to fail.";
  }
  const auto [sound, like] = count_like_links(link, links, aspect, best);
  const bool name_siblings = link.own && link.nic != nullptr && sound > 0;
  // A guest's link may be invented and an idle GPU's narrowed, unless a like device does better.
  const bool doubtful = context.host.system.guest.is(true) || (link.gpu != nullptr && !is_busy(*link.gpu));
  const bool certain = !doubtful || sound > 0;
  return {
      .status = throttled && certain ? Status::fail : Status::warn,
      .subject = link.subject(),
      .summary = fmt::format("{} runs at PCIe {}, not {}", link.place(), aspect.describe(current),
                             aspect.describe(best)),
      .observed = aspect.describe(current),
      .expected = aspect.describe(best),
      .basis = aspect.best(link.hop) ? "what both ends of the link support" : "what the device supports",
      .consequence = sentences(
          {loss, link.nic != nullptr ? dependants_of(context, *link.nic) : "",
           name_siblings ? fmt::format("{} {}.", other_rails(sound, like, "is", "are"), aspect.describe(best))
                         : ""}),
      .fix = (link.own ? "reseat the card in " : "reseat the board or cable of the switch at ") + address +
             (&aspect == &kLinkSpeed ? ", and check the slot's speed in the BIOS" : ""),
      .owner = Owner::node,
      .reproduce = fmt::format("{} {}", aspect.reader, pci_file(address, aspect.file)),
      .reproduce_shows = std::to_string(static_cast<int>(current))};
}

// What the link should have; 0 if that cannot be told. Where the slot's own limit is unseen or invented, a
// device below its maximum may be in a lesser slot by design, unless its like do better or its rail suffers.
double expected_of(const CheckContext& context, const UsedLink& link, const std::vector<UsedLink>& links,
                   const LinkAspect& aspect) {
  const bool guest = context.host.system.guest.is(true);
  if (aspect.best(link.hop) && !guest) return *aspect.best(link.hop);
  const double own = aspect.own_best(link.hop.device->link);
  const bool shown = count_like_links(link, links, aspect, own).first > 0;
  return shown || (!guest && throttled_gbps(link, aspect)) ? own : 0;
}

// NVML reads the generation together with the load; sysfs was read a moment before.
bool may_be_saving_power(const UsedLink& link) {
  if (link.gpu == nullptr) return false;
  const NvmlGpu* nvml = link.gpu->nvml;
  return !is_busy(*link.gpu) ||
         (link.own && nvml->pcie_generation.known() && nvml->pcie_max_generation.is(*nvml->pcie_generation));
}

Gap why_unjudged(const CheckContext& context, const UsedLink& link, const LinkAspect& aspect) {
  if (context.host.system.guest.is(true)) return unseen("a guest is not shown the real link");
  const std::string reason =
      aspect.current(link.hop) ? "the slot's own limit is not reported" : "not reported";
  const PcieLink& own = link.hop.device->link;
  const PcieLink slot = link.hop.port != nullptr ? link.hop.port->link : PcieLink{};
  return &aspect == &kLinkWidth ? gap_or(reason, own.width, own.max_width, slot.max_width)
                                : gap_or(reason, own.speed_gts, own.max_speed_gts, slot.max_speed_gts);
}

Findings judge_links(const CheckContext& context, const LinkAspect& aspect) {
  const std::string what = fmt::format("PCIe link {}", aspect.noun);
  Findings found;
  for (const Nic* nic : working_rails(context)) {
    if (nic->pci != nullptr || nic->software || nic->device->pci.is_absent()) continue;
    found.push_back(not_seen(context, nic->name, what,
                             gap_or("the PCI device is not visible", context.host.pci, nic->device->pci)));
  }
  for (const Gpu& gpu : context.topology.gpus) {
    if (gpu.pci != nullptr || gpu.address.empty()) continue;
    found.push_back(
        not_seen(context, gpu.name, what, gap_or("the PCI device is not visible", context.host.pci)));
  }
  Readings readings{std::string(aspect.reader)};
  const std::vector<UsedLink>& links = context.once(used_links);
  bool any_sound = false;
  for (const UsedLink& link : links) {
    const std::optional<double> current = aspect.current(link.hop);
    const double best = current ? expected_of(context, link, links, aspect) : 0;
    const NvmlGpu* nvml = link.gpu != nullptr ? link.gpu->nvml : nullptr;
    if (nvml != nullptr && current.value_or(best) < best &&
        (nvml->performance_state.hidden() || nvml->utilization_percent.hidden())) {
      found.push_back(not_seen(context, link.subject(), "whether the GPU is idle",
                               gap_or("", nvml->performance_state, nvml->utilization_percent)));
    }
    if (best <= 0) {
      if (link.own || link.needed_gbps)
        found.push_back(not_seen(context, link.subject(), what, why_unjudged(context, link, aspect)));
    } else if (*current >= best) {
      any_sound = true;
      // A GPU's speed can change before anyone reads it again.
      if (link.gpu != nullptr && &aspect == &kLinkSpeed) continue;
      readings.add(pci_file(link.hop.device->address, aspect.file), fmt::format("{}", std::trunc(*current)));
    } else if (&aspect == &kLinkWidth || !may_be_saving_power(link)) {
      found.push_back(degraded_link(context, link, links, aspect, best));
    } else if (link.own) {
      found.push_back(
          {.status = Status::info,
           .subject = link.subject(),
           .summary = link.subject() + " has slowed its PCIe link, as a GPU does when idle",
           .observed = aspect.describe(*current),
           .consequence =
               "The link's speed can be judged only under load. Run `railcheck test -t gpu` for that."});
    }
  }

  return or_pass(found, readings.pass(fmt::format("PCIe links have their full {}", aspect.noun)), any_sound);
}

Findings check_link_width(const CheckContext& context) { return judge_links(context, kLinkWidth); }
Findings check_link_speed(const CheckContext& context) { return judge_links(context, kLinkSpeed); }

// Cards that are built with less PCIe than ports: bonded or multi-socket ones, and those of small machines.
bool is_oversubscribed_by_design(const CheckContext& context, const UsedLink& link) {
  const Nic& nic = *link.nic;
  const PcieLink& card = link.hop.device->link;
  const bool card_is_limit =
      link.own && card.max_width.is(*link.hop.width) && card.max_speed_gts.is(*link.hop.speed_gts);
  const auto second_slot = [&](const Nic& other) {
    return other.pci != nullptr && other.device->system_guid.known() &&
           nic.device->system_guid.is(*other.device->system_guid) && card_of(*other.pci) != card_of(*nic.pci);
  };
  const bool bonded = nic.bandwidth.members > 1 ||
                      (nic.port->rate_gbps.known() && nic.bandwidth.link_gbps > *nic.port->rate_gbps);
  return card_is_limit && (bonded || *link.hop.width <= 4 || any_of(context.topology.nics, second_slot));
}

// Where most like rails get their full rate, the machine was not built to be this slow.
bool lags_behind_siblings(const UsedLink& link, const std::vector<UsedLink>& links) {
  std::set<const Nic*> like;
  std::set<const Nic*> throttled;
  for (const UsedLink& other : links) {
    if (other.nic == nullptr || other.needed_gbps != link.needed_gbps || !other.hop.gbps()) continue;
    like.insert(other.nic);
    if (throttled_gbps(other, kLinkSpeed)) throttled.insert(other.nic);
  }
  return 2 * throttled.size() < like.size();
}

Findings check_pcie_bandwidth(const CheckContext& context) {
  if (context.host.system.guest.is(true)) return {};
  Findings found;
  bool judged = false;
  const std::vector<UsedLink>& links = context.once(used_links);
  for (const UsedLink& link : links) {
    if (link.nic == nullptr || !link.hop.gbps() || !link.needed_gbps) continue;
    judged = true;
    const std::optional<double> gbps = throttled_gbps(link, kLinkSpeed);
    if (!gbps || (!found.empty() && found.back().subject == link.subject())) continue;
    const bool by_design = is_oversubscribed_by_design(context, link);
    const std::string& address = link.hop.device->address;
    found.push_back(
        {.status = by_design                           ? Status::info
                   : lags_behind_siblings(link, links) ? Status::fail
                                                       : Status::warn,
         .subject = link.subject(),
         .summary = fmt::format("{} has PCIe {}, which carries {} of the rail's {}", link.place(),
                                describe_link(*link.hop.speed_gts, *link.hop.width), format_number(*gbps),
                                format_gbps(*link.needed_gbps)),
         .observed = format_gbps(*gbps),
         .expected = format_gbps(*link.needed_gbps),
         .basis = "the rail's link rate",
         .consequence =
             sentences({by_design ? "That is all that the card supports."
                                  : fmt::format("The link at {} is as fast as its ends allow.", address),
                        dependants_of(context, *link.nic)}),
         .fix = by_design ? "" : "move the card to a faster slot, or lift the slot's limit in the BIOS",
         .owner = Owner::node,
         .reproduce = fmt::format("{} {} {}", kLinkSpeed.reader, pci_file(address, kLinkSpeed.file),
                                  pci_file(address, kLinkWidth.file)),
         .reproduce_shows = fmt::format("{}\n{}", std::trunc(*link.hop.speed_gts), *link.hop.width)});
  }
  // The checks of rate, width and speed say why a rail could not be judged.
  const auto unjudged = [](const Nic* nic) { return !nic->bandwidth.link_gbps || !nic->bandwidth.pcie_gbps; };
  const bool all_judged = judged && !any_of(working_rails(context), unjudged);
  return found.empty() && all_judged ? Findings{passed("PCIe carries every rail's rate")} : found;
}

}  // namespace

std::vector<Check> pcie_link_checks() {
  return {
      {{"pcie.link-width", "Every PCIe link of a rail or GPU is as wide as both its ends allow",
        "A badly seated card trains to fewer lanes without an error. The check fails if the link then "
        "carries less than the rail."},
       check_link_width},
      {.finding = {"pcie.link-speed",
                   "Every PCIe link of a rail or busy GPU is as fast as both its ends allow",
                   "Each generation lost halves the bandwidth. An idle GPU slows its link to save power, and "
                   "is not judged."},
       .on_target = check_link_speed},
      {.finding = {"pcie.bandwidth", "PCIe can carry each rail's rate",
                   "400 Gb/s needs Gen5 x16. A card in a slower slot trains without a fault and is still too "
                   "slow. The check fails if most other rails get their full rate."},
       .on_target = check_pcie_bandwidth,
       .yields_to = "pcie.link-width, pcie.link-speed"},
  };
}

}  // namespace railcheck::analysis::checks
