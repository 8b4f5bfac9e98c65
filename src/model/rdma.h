#pragma once

#include <cstdint>
#include <vector>

#include "base/containers.h"
#include "model/fact.h"

namespace railcheck {

RAILCHECK_ENUM(PortState, nop, down, init, armed, active, active_defer);  // in the kernel's order
RAILCHECK_ENUM(LinkLayer, unknown, infiniband, ethernet);
RAILCHECK_ENUM(GidType, v1, v2);  // v1 is also InfiniBand's

// A slot that is not empty.
struct Gid {
  int index = 0;
  std::string address;  // as IpAddress::text() gives it: dotted when it carries IPv4
  Fact<GidType> type;
  Fact<std::string> netdev;  // may belong to another network namespace
  RAILCHECK_FIELDS(index, address | kAddress, type, netdev | kPlain)
};

struct Pkey {
  int index = 0;
  uint32_t value = 0;
  RAILCHECK_FIELDS(index, value)

  // Partition 0 marks an unused slot.
  uint32_t partition() const { return value & 0x7fffU; }
  bool is_full_member() const { return (value & 0x8000U) != 0 && partition() != 0; }
};

// OFED's tc/<port>/traffic_class.
struct TrafficClassOverride {
  std::optional<int> global_tos;
  Strings rules;
  RAILCHECK_FIELDS(global_tos, rules | kPlain)
};

struct RdmaPort {
  int number = 1;
  Fact<PortState> state;
  Fact<std::string> physical_state;  // "LinkUp", "Polling", "Disabled"
  Fact<LinkLayer> link_layer;
  Fact<double> rate_gbps;
  Fact<std::string> rate_text;  // "400 Gb/sec (4X NDR)"
  Fact<uint32_t> lid;
  Fact<uint32_t> sm_lid;
  Fact<std::vector<Gid>> gids;
  Fact<std::vector<Pkey>> pkeys;  // the slots that are not zero
  Fact<std::string> netdev;       // the interface that RDMA netlink or `parent` ties to it, in this namespace
  Fact<TrafficClassOverride> traffic_class;
  Fact<int> cm_default_tos;
  RAILCHECK_FIELDS(number, state, physical_state | kPlain, link_layer, rate_gbps,
                   rate_text | kPlain | kVolatile, lid | kPerMachine, sm_lid, gids, pkeys, netdev | kPlain,
                   traffic_class, cm_default_tos)
};

struct RdmaDevice {
  std::string name;
  Fact<std::string> pci;     // absent for a software device
  Fact<std::string> driver;  // mlx5_core, bnxt_en, efa, rxe, siw ...
  Fact<std::string> node_type;
  Fact<std::string> node_guid;
  Fact<std::string> system_guid;
  Fact<std::string> firmware;
  Fact<std::string> hca_type;
  Fact<std::string> board_id;
  Strings netdevs;           // the PCI function's own interfaces; under a bond, a member
  Fact<std::string> uverbs;  // "uverbs3", as sysfs maps it
  Fact<int> uverbs_abi;
  Fact<bool> can_open;        // its node under /dev/infiniband is there and may be opened
  Fact<Strings> mad_devices;  // umadN and issmN, as sysfs maps them
  std::vector<RdmaPort> ports;
  RAILCHECK_FIELDS(name | kPlain, pci | kPlain, driver | kPlain, node_type | kPlain, node_guid | kSerial,
                   system_guid | kSerial, firmware | kVersion, hca_type | kPlain, board_id | kPlain,
                   netdevs | kPlain, uverbs | kPlain, uverbs_abi, can_open, mad_devices | kPlain, ports)
};

struct VerbsPort {
  int number = 1;
  Fact<int> active_mtu;  // bytes
  Fact<int> max_mtu;
  Fact<double> effective_gbps;  // ibv_query_port_speed: a bond's aggregate
  RAILCHECK_FIELDS(number, active_mtu, max_mtu, effective_gbps)
};

struct VerbsDevice {
  std::string name;
  std::string open_error;  // empty if it opened
  Fact<bool> dmabuf;       // ibv_reg_dmabuf_mr is supported
  std::vector<VerbsPort> ports;
  Fact<std::string> data_direct;  // the PCI address of its Data Direct function
  RAILCHECK_FIELDS(name | kPlain, open_error | kFreeText, dmabuf, ports, data_direct | kPlain)
};

// What the workload's own libibverbs reports.
struct Verbs {
  std::string library;  // the real file, whose name carries the rdma-core version
  std::vector<VerbsDevice> devices;
  Strings warnings;  // what it printed, such as a provider's ABI mismatch
  RAILCHECK_FIELDS(library | kFreeText, devices, warnings | kFreeText)
};

struct PortRef {
  std::string device;
  int port = 1;
  RAILCHECK_FIELDS(device | kPlain, port)
  bool operator==(const PortRef&) const = default;
};

// A RoCE port's GID table is up to 1,024 files, nearly all empty and with holes between the rest. So a live
// one is read last, once libibverbs has told in one call how far it is filled.
struct GidQuery {
  PortRef port;
  std::optional<int> slots;  // no entry lies past this many; empty if that is not known
  RAILCHECK_FIELDS(port, slots)
};

struct VerbsProbe {
  Fact<Verbs> verbs;
  std::vector<GidQuery> gid_tables;  // of the ports that it could ask
  RAILCHECK_FIELDS(verbs, gid_tables)
};

}  // namespace railcheck
