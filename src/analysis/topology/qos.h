#pragma once

// The RoCE QoS chain: ToS byte and service level, host override, trust, priority, traffic class, PFC and ECN.

#include <optional>
#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

RAILCHECK_ENUM(Trust, pcp, dscp);

inline constexpr int kPriorities = 8;
inline constexpr int kReferenceDscp = 26;  // the customary lossless class

constexpr int dscp_of(int tos) { return (tos / 4) % 64; }
constexpr int tos_of(int dscp) { return (dscp * 4) + 2; }  // marked as ECN-capable

Trust trust_of(const Dcb& dcb);
int priority_of(const Dcb& dcb, int tos, int service_level);
std::vector<int> priorities_in(uint32_t mask);

// What a library asks for.
struct Marking {
  int tos = 0;
  int service_level = 0;
  bool devx = false;  // GPU-initiated: its queue pairs bypass the kernel, and so the host's override
};

// The priority and traffic class that this traffic gets. Whatever was not seen is empty.
struct QosPlacement {
  int tos = 0;  // on the wire
  int dscp = 0;
  bool overridden = false;  // the host's value replaced the library's
  std::optional<int> priority;
  std::optional<int> traffic_class;
  std::optional<bool> lossless;
};

struct QosChain {
  const Interface* interface = nullptr;  // whose settings these are; null if this target sees none
  Fact<Dcb> dcb;                         // unseen, never absent, behind a VF or a macvlan
  Fact<Ecn> ecn;
  Fact<TrafficClassOverride> host_override;

  std::optional<int> override_tos() const { return host_override.or_empty().global_tos; }
  QosPlacement follow(const Marking& marking) const;
  // The DSCPs that land on a priority with PFC, in rising order; none under PCP trust.
  std::vector<int> lossless_dscps() const;
};

// One for each physical port, so for each member of a bond; always at least one.
std::vector<QosChain> qos_chains(const Nic& nic);
// That of the first physical port.
QosChain qos_chain(const Nic& nic);

}  // namespace railcheck::analysis
