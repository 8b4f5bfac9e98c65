#pragma once

#include <optional>
#include <vector>

#include "model/host.h"

namespace railcheck::analysis {

struct BondState {
  bool aggregates = true;  // its members' speeds add up: any mode but active-backup and broadcast
  Strings live;            // carrying traffic
  Strings standby;         // up, but a backup
  Strings down;
  Strings strays;  // up, but outside the aggregator that carries the traffic
  std::optional<double> gbps;
  std::optional<double> full_gbps;  // if every member ran at the speed of the fastest

  bool degraded() const {
    return !down.empty() || !strays.empty() || (gbps && full_gbps && *gbps < *full_gbps);
  }
};

BondState bond_state(const Host& host, const Interface& bond);

// The bond that an interface is, rests on or belongs to; null if this namespace has none.
const Interface* bond_of(const Host& host, const Interface& interface);
// The ports under an interface, through VLANs, macvlans and bonds. None if they are in another namespace.
std::vector<const Interface*> ports_under(const Host& host, const Interface& interface);
// Empty where it is unknown or, as on a veth, invented.
std::optional<double> speed_gbps(const Interface& interface);

}  // namespace railcheck::analysis
