#include "target/engines/socket_address.h"

#include <net/if.h>

#include <cstring>

#include "base/ip.h"
#include "target/engines/fault.h"

namespace railcheck::engines {

Result<SocketAddress> socket_address(const std::string& text, const std::string& interface, int port) {
  const std::optional<IpAddress> ip = IpAddress::parse(text);
  if (!ip || ip->is_unspecified()) return fail_as(FlowError::unavailable, "there is no IP address to use");
  SocketAddress address{};
  if (ip->is_v4()) {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&address.v4.sin_addr, &ip->bytes[12], sizeof address.v4.sin_addr);
  } else {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&address.v6.sin6_addr, ip->bytes.data(), ip->bytes.size());
    if (ip->is_link_local()) address.v6.sin6_scope_id = if_nametoindex(interface.c_str());
  }
  return address;
}

}  // namespace railcheck::engines
