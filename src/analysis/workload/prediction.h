#pragma once

// What NCCL, NVSHMEM, UCX and DeepEP will choose on a target, worked out by each library's own rules.
// Pointers here point into the Policy, the Topology and its Host, which must outlive them.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "analysis/topology/qos.h"
#include "analysis/topology/settings.h"
#include "analysis/topology/topology.h"

namespace railcheck::analysis {

RAILCHECK_ENUM(LibraryKind, nccl, nvshmem, ucx, deepep);

// unused   nothing shows it in use; being installed is not use
// local    in use, but nothing shows it leaving the node
// in_use   set up for the network, though nothing proves that it needs it
// crosses  it must reach other nodes
RAILCHECK_ENUM(Use, unused, local, in_use, crosses);

// What carries a library's traffic between nodes.
//   plugin  an external network plug-in, which has rules of its own
//   none    the library does not start
RAILCHECK_ENUM(Wire, unknown, rdma, tcp, plugin, none);

// Why it is not RDMA.
RAILCHECK_ENUM(Obstacle, none, disabled, device_list, no_device, no_verbs, no_module, device_name, no_plugin);

// A port that a library selects.
struct PortPlan {
  const Nic* nic = nullptr;
  std::optional<int> gid_index;       // empty if the table was not seen
  const Gid* gid = nullptr;           // null for an empty slot
  Marking marking;                    // what the library asks for
  QosPlacement placement;             // what the host makes of it
  std::optional<int> pkey_index = 0;  // empty if the port lacks the key that the library asks for
};

struct GpuPlan {
  const Gpu* gpu = nullptr;
  std::vector<const Nic*> nics;  // one, or several that it spreads its traffic over
  std::optional<PciPath> path;
  std::optional<bool> gpudirect;
  std::string gpudirect_reason;
  std::optional<Setting> gpudirect_blocker;  // the setting without which it would be on
  std::optional<Gap> switches_gap;  // why it is not known whether the NIC is as near as a setting demands
};

// The IP address at which peers are told to find this process.
struct SocketChoice {
  std::string interface;
  Fact<std::string> address;       // absent when no interface qualifies
  std::optional<Setting> setting;  // empty for the default rule
};

struct LibraryPlan {
  LibraryKind kind = LibraryKind::nccl;
  std::string name;  // "NCCL", "RCCL", "NVSHMEM", "UCX", "DeepEP"
  Use use = Use::unused;
  std::string use_reason;
  const WorkloadLibrary* library = nullptr;
  std::string version;  // empty if not known; the rules of a current release then apply
  Settings settings;

  Wire wire = Wire::unknown;
  std::string wire_reason;
  Obstacle obstacle = Obstacle::none;
  std::optional<Setting> obstacle_setting;

  // Each is empty where the library's default applies.
  std::optional<Setting> device_list;
  std::optional<Setting> gid_setting;
  std::optional<Setting> tos_setting;
  std::optional<Setting> sl_setting;

  bool gpu_initiated = false;   // IBGDA or GIN
  std::vector<PortPlan> ports;  // in the library's order
  std::vector<GpuPlan> gpus;    // the visible ones, by local rank
  SocketChoice endpoint;        // NCCL's and NVSHMEM's bootstrap; for UCX, vLLM's NIXL side channel

  bool may_cross() const { return use >= Use::in_use; }
  const PortPlan* port(const Nic& nic) const;
  // The ports that carry traffic: those that some GPU takes, or the rails where no GPU is seen.
  std::vector<const PortPlan*> busy_ports() const;
};

RAILCHECK_ENUM(SettingErrorKind, retry_count, value, name, file_line, harmful, declared_bandwidth);

// A setting that does not do what its author meant.
struct SettingError {
  SettingErrorKind kind = SettingErrorKind::value;
  Setting setting;
  std::string summary;
  std::string consequence;
  std::optional<Setting> meant;  // what to set instead; without it, the setting should go
  bool breaks = false;           // DeepEP stops, where the others only cost speed
};

// How to send test traffic so that it travels as the workload's will.
struct TrafficSettings {
  std::optional<int> gid_index;
  int tos = 0;
  int sl = 0;
  std::string basis;                  // "NCCL_IB_TC=106", "UCX's default"
  std::optional<int> pkey_index = 0;  // as in PortPlan
};

struct Prediction {
  const Topology* topology = nullptr;
  const Policy* policy = nullptr;
  LibraryPlan nccl;
  LibraryPlan nvshmem;
  LibraryPlan ucx;
  LibraryPlan deepep;  // its own traffic, through NCCL's GPU-initiated networking
  // Why traffic must pass between different rails; empty if it need not.
  std::string crosses_rails;
  std::vector<SettingError> errors;

  std::array<const LibraryPlan*, 4> libraries() const { return {&nccl, &nvshmem, &ucx, &deepep}; }
  // The environment, and the lines of the libraries' files.
  std::vector<Setting> all_settings() const;
  // The NICs that the workload will use; the active rails if no library is seen to use any.
  std::vector<const Nic*> nics() const;
  // Those of the first library that uses the NIC. Without one: its best GID, and a lossless class if one
  // can be seen.
  TrafficSettings traffic(const Nic& nic) const;
  // The address that the NIXL side channel advertises, if NIXL is in use and one is set.
  std::optional<std::string> side_channel() const;
};

Prediction predict(const Topology& topology, const Policy& policy);
// As if the workload had this environment.
Prediction predict(const Topology& topology, const Policy& policy, const Variables& environment);

}  // namespace railcheck::analysis
