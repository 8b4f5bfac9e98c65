#include "analysis/workload/endpoints.h"

#include <functional>

#include "analysis/topology/device_list.h"
#include "analysis/topology/roles.h"
#include "base/ip.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

struct InterfaceAddress {
  const Interface* interface = nullptr;
  std::optional<IpAddress> address;  // empty where the interface's addresses were not seen
};

using AddressFilter = std::function<bool(const InterfaceAddress&)>;

// In the order of getifaddrs(): every IPv4 address, and then every IPv6 one.
std::vector<InterfaceAddress> running_addresses(const Host& host) {
  std::vector<InterfaceAddress> ipv4;
  std::vector<InterfaceAddress> ipv6;
  for (const Interface& interface : host.network.interfaces.or_empty()) {
    if (interface.running.is(false)) continue;
    if (interface.addresses.hidden()) ipv4.push_back({&interface, std::nullopt});
    for (const Subnet& subnet : interface.subnets()) {
      if (!subnet.address.is_v4() && subnet.address.is_loopback()) continue;
      (subnet.address.is_v4() ? ipv4 : ipv6).push_back({&interface, subnet.address});
    }
  }
  append(ipv4, std::move(ipv6));
  return ipv4;
}

SocketChoice first_endpoint(const Host& host, const std::vector<InterfaceAddress>& addresses,
                            const std::vector<AddressFilter>& groups) {
  if (!host.network.interfaces.known()) return {.address = unseen(host.network.interfaces.gap().reason)};
  for (const AddressFilter& in_group : groups) {
    const InterfaceAddress* found = find_where(addresses, in_group);
    if (found == nullptr) continue;
    if (!found->address) return {found->interface->name, found->interface->addresses.gap()};
    return {found->interface->name, found->address->text()};
  }
  return {.address = absent("no running interface with an address matches")};
}

AddressFilter listed_in(std::string_view list) {
  return [parsed = parse_nccl_interfaces(list)](const InterfaceAddress& candidate) {
    return parsed.selects(candidate.interface->name);
  };
}

AddressFilter named(std::string_view name) {
  return [name](const InterfaceAddress& candidate) { return candidate.interface->name == name; };
}

AddressFilter holding(std::string_view text) {
  return [wanted = IpAddress::parse(text)](const InterfaceAddress& candidate) {
    return wanted && candidate.address == wanted;
  };
}

// NCCL_COMM_ID is "address:port" or "[address]:port".
AddressFilter in_subnet_of(std::string_view comm_id) {
  const std::string host = replace_all(replace_all(comm_id.substr(0, comm_id.rfind(':')), "[", ""), "]", "");
  return [root = IpAddress::parse(host)](const InterfaceAddress& candidate) {
    const auto shares = [&](const Subnet& subnet) {
      return subnet.address == candidate.address && subnet.contains(*root);
    };
    return root && any_of(candidate.interface->subnets(), shares);
  };
}

bool is_private(std::string_view text) {
  const std::optional<IpAddress> address = IpAddress::parse(text);
  for (const std::string_view range :
       {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"}) {
    if (address && Subnet::parse(range)->contains(*address)) return true;
  }
  return false;
}

// Directly cabled machines often have nothing but link-local addresses there.
bool is_on_the_fabric(const Host& host, std::string_view interface) {
  return any_of(host.rdma.or_empty(),
                [&](const RdmaDevice& device) { return has(device.netdevs, interface); });
}

// Docker names a network's bridge br- and twelve hex digits. Others, such as OVN's br-ex, hold the node's
// address.
bool is_container_bridge(std::string_view name) {
  constexpr size_t kNetworkIdDigits = 12;
  if (name.starts_with("br-"))
    return name.substr(3).size() == kNetworkIdDigits && parse_uint(name.substr(3), 16);
  return starts_with_any(name, {"docker", "virbr", "podman"});
}

}  // namespace

const Gap* unread_addresses(const Host& host) {
  if (!host.network.interfaces.known()) return &host.network.interfaces.gap();
  const auto is_unread = [](const Interface& interface) { return interface.addresses.hidden(); };
  const Interface* unread = find_where(*host.network.interfaces, is_unread);
  return unread != nullptr ? &unread->addresses.gap() : nullptr;
}

SocketChoice bootstrap_endpoint(const Host& host, const Settings& settings,
                                std::string_view interface_variable, std::string_view family_variable) {
  const std::string_view family = settings.value(family_variable);
  std::vector<InterfaceAddress> addresses = running_addresses(host);
  std::erase_if(addresses, [&](const InterfaceAddress& candidate) {
    return candidate.address && family == (candidate.address->is_v4() ? "AF_INET6" : "AF_INET");
  });

  const Setting* list = settings.given(interface_variable);
  if (list == nullptr || list->value.size() < 2) {
    return first_endpoint(
        host, addresses,
        {listed_in("ib"), in_subnet_of(settings.value("NCCL_COMM_ID")), listed_in("^docker,lo,virbr"),
         listed_in("docker"), listed_in("lo"), listed_in("virbr")});
  }
  SocketChoice endpoint = first_endpoint(host, addresses, {listed_in(list->value)});
  endpoint.setting = *list;
  return endpoint;
}

SocketChoice side_channel_endpoint(const Host& host, const Settings& settings) {
  const Setting* setting = settings.given(kSideChannelHost);
  if (setting == nullptr) return {.address = "localhost"};
  return {first_endpoint(host, running_addresses(host), {holding(setting->value)}).interface, setting->value,
          *setting};
}

SocketChoice gloo_endpoint(const Host& host, const Settings& settings) {
  const std::vector<InterfaceAddress> addresses = running_addresses(host);
  if (const Setting* setting = settings.given("GLOO_SOCKET_IFNAME")) {
    SocketChoice endpoint = first_endpoint(host, addresses, {named(split(setting->value, ',').front())});
    endpoint.setting = *setting;
    return endpoint;
  }
  const Fact<Strings>& resolved = host.network.hostname_addresses;
  if (resolved.hidden()) return {.address = resolved.gap()};
  if (!resolved.known())
    return {.address = unseen("the host name is not in /etc/hosts, and DNS is not asked")};
  for (const std::string& text : *resolved) {
    const std::optional<IpAddress> address = IpAddress::parse(text);
    if (address && address->is_loopback()) return {"lo", text};
    if (SocketChoice own = first_endpoint(host, addresses, {holding(text)}); own.address.known()) return own;
  }
  if (const Gap* gap = unread_addresses(host)) return {.address = unseen(gap->reason)};
  return {"lo", "127.0.0.1"};
}

SocketChoice cluster_endpoint(const Host& host) {
  std::vector<InterfaceAddress> addresses = running_addresses(host);
  std::erase_if(addresses, [&](const InterfaceAddress& candidate) {
    const std::string address = candidate.address ? candidate.address->text() : "";
    return !why_unreachable(host, {candidate.interface->name, address}).empty();
  });
  const std::vector<const Route*> routes = default_routes(host);
  return first_endpoint(
      host, addresses,
      {holding(host.target.ip), named(routes.empty() ? std::string_view() : routes[0]->interface),
       named("eth0"), [](const InterfaceAddress& any) { return any.address.has_value(); }});
}

std::string why_unreachable(const Host& host, const SocketChoice& endpoint) {
  const std::optional<IpAddress> address = IpAddress::parse(endpoint.address.or_empty());
  if (endpoint.interface == "lo" || endpoint.address.is("localhost") || (address && address->is_loopback())) {
    return "loopback";
  }
  if (address && address->is_unspecified()) return "the wildcard address";
  if (address && address->is_v4() && address->is_link_local() &&
      !is_on_the_fabric(host, endpoint.interface)) {
    return "a link-local address";
  }
  if (is_container_bridge(endpoint.interface)) return "a bridge that exists only inside the node";
  return "";
}

bool is_strange_address(const Host& host, const SocketChoice& endpoint) {
  return IpAddress::parse(endpoint.address.or_empty()) && endpoint.interface.empty() &&
         unread_addresses(host) == nullptr;
}

bool is_outside_cluster(const Host& host, const SocketChoice& endpoint) {
  const std::string& address = endpoint.address.or_empty();
  return IpAddress::parse(address) && !is_private(address) && is_private(host.target.ip);
}

}  // namespace railcheck::analysis
