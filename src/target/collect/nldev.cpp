#include "target/collect/nldev.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

namespace railcheck::collect {
namespace {

int nldev_type(int command) { return RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command); }

Gap nldev_gap(const Error& error) { return unseen("RDMA " + error.message); }

}  // namespace

Nldev::Nldev() : netlink_(NETLINK_RDMA) {}

Result<std::string> Nldev::ask_port(int command, const PortRef& port) {
  if (!indices_) {
    const Strings replies = TRY(netlink_.dump(nldev_type(RDMA_NLDEV_CMD_GET), ""));
    indices_.emplace();
    for (const std::string& reply : replies) {
      const Attributes device(reply);
      if (const auto index = device.get<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX)) {
        indices_->emplace(device.text(RDMA_NLDEV_ATTR_DEV_NAME), *index);
      }
    }
  }
  const uint32_t* index = lookup(*indices_, port.device);
  if (index == nullptr) return fail("netlink does not list {}", port.device);
  return netlink_.ask(nldev_type(command), attribute(RDMA_NLDEV_ATTR_DEV_INDEX, bytes_of(*index)) +
                                               attribute(RDMA_NLDEV_ATTR_PORT_INDEX, bytes_of(port.port)));
}

Fact<bool> Nldev::shared_mode() {
  const Result<std::string> reply = netlink_.ask(nldev_type(RDMA_NLDEV_CMD_SYS_GET), "");
  if (!reply) return nldev_gap(reply.error());
  const auto mode = Attributes(*reply).get<uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE);
  return mode ? Fact<bool>(*mode != 0) : unseen("RDMA netlink does not give the namespace mode");
}

Fact<std::string> Nldev::netdev(const PortRef& port) {
  const Result<std::string> reply = ask_port(RDMA_NLDEV_CMD_PORT_GET, port);
  if (!reply) return nldev_gap(reply.error());
  const std::string name = Attributes(*reply).text(RDMA_NLDEV_ATTR_NDEV_NAME);
  return name.empty() ? absent("it has no interface in this namespace") : Fact<std::string>(name);
}

Fact<CounterValues> Nldev::counters(const PortRef& port) {
  const Result<std::string> reply = ask_port(RDMA_NLDEV_CMD_STAT_GET, port);
  if (!reply) return nldev_gap(reply.error());
  CounterValues values;
  const Attributes table = Attributes(*reply).nested(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
  for (const std::string_view bytes : table.all(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY)) {
    const Attributes entry(bytes);
    if (const auto value = entry.get<uint64_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE)) {
      values[entry.text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME)] = *value;
    }
  }
  return values;
}

}  // namespace railcheck::collect
