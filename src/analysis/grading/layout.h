#pragma once

// The fabric as planning and blame see it: numbered ports, and what they have in common.

#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/containers.h"

namespace railcheck::analysis {

inline constexpr size_t kNone = static_cast<size_t>(-1);

// What limits a port's bandwidth.
struct Ceiling {
  std::optional<double> link_gbps;  // empty where no true rate is reported
  std::optional<double> pcie_gbps;  // between the NIC and the test's buffer
  int bond_members = 1;
  int header_bytes = 0;  // on the wire, for each packet
  std::optional<int> mtu;

  bool operator==(const Ceiling&) const = default;
};

// A NIC as one target uses it. Pods that share a NIC each have a Port, with the same `physical`.
struct Port {
  std::string device;
  size_t target = 0;
  size_t node = 0;
  size_t physical = 0;
  size_t rail = 0;
  size_t group = kNone;
  std::string role;  // its target's: prefill, decode or empty
  std::string address;
  std::string leaf;  // its group, or else its subnet; empty if neither is known
  bool infiniband = false;
  bool software = false;
  bool side_channel = false;
  bool gpu_memory = false;
  Ceiling ceiling;
};

// From one port to another, by their numbers.
struct Path {
  size_t from = 0;
  size_t to = 0;

  Path reversed() const { return {to, from}; }
  auto operator<=>(const Path&) const = default;
};

struct Layout {
  std::vector<Port> ports;
  Strings targets;
  Strings nodes;
  Strings rails;
  Strings groups;
  size_t physical_ports = 0;

  // "node3 rxe0"
  std::string name(size_t port) const { return targets[ports[port].target] + " " + ports[port].device; }
  bool crosses_rails(Path path) const { return ports[path.from].rail != ports[path.to].rail; }
  bool leaves_node(Path path) const { return ports[path.from].node != ports[path.to].node; }
};

}  // namespace railcheck::analysis
