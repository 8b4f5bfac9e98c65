// Routes and addresses from /proc/net, for a tree, which has no netlink to ask.

#include <bit>

#include "base/ip.h"
#include "base/text.h"
#include "target/collect/machine.h"

namespace railcheck::collect {
namespace {

constexpr size_t kMaxProcNetBytes = 16 * kMiB;
constexpr uint64_t kRouteRejects = 0x200;
constexpr uint64_t kRouteIsLocal = 0x80000000;

Fact<std::string> proc_net_text(const TargetPath& root, std::string_view name) {
  const TargetPath file = root / "proc/net" / name;
  return (file.exists() || !(root / "proc/self/net").exists() ? file : root / "proc/self/net" / name)
      .source()
      .text(kMaxProcNetBytes);
}

uint64_t hex_field(std::string_view text) { return parse_uint(text, 16).value_or(0); }

// "0100000A" is 10.0.0.1.
std::string v4_from_hex(std::string_view text) {
  const uint64_t value = hex_field(text);
  return fmt::format("{}.{}.{}.{}", value & 0xffU, (value >> 8U) & 0xffU, (value >> 16U) & 0xffU,
                     (value >> 24U) & 0xffU);
}

std::string v6_from_hex(std::string_view text) {
  IpAddress address;
  for (size_t i = 0; i < address.bytes.size() && 2 * i < text.size(); ++i) {
    address.bytes[i] = static_cast<uint8_t>(hex_field(text.substr(2 * i, 2)));
  }
  return address.text();
}

void add_v4_routes(std::string_view text, std::vector<Route>& routes) {
  for (const std::string_view line : split_lines(text)) {
    // Iface Destination Gateway Flags RefCnt Use Metric Mask
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() < 8 || !parse_uint(words[1], 16) || words[0] == "*") continue;
    routes.push_back(
        {.destination = fmt::format("{}/{}", v4_from_hex(words[1]), std::popcount(hex_field(words[7]))),
         .gateway = hex_field(words[2]) == 0 ? "" : v4_from_hex(words[2]),
         .interface = std::string(words[0]),
         .metric = static_cast<uint32_t>(parse_uint(words[6]).value_or(0))});
  }
}

void add_v6_routes(std::string_view text, std::vector<Route>& routes) {
  for (const std::string_view line : split_lines(text)) {
    // destination, length, source, length, gateway, metric, references, use, flags, interface
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() < 10 || words[9] == "lo" || words[0].starts_with("ff")) continue;
    if ((hex_field(words[8]) & (kRouteRejects | kRouteIsLocal)) != 0) continue;
    const std::string gateway = v6_from_hex(words[4]);
    routes.push_back({.destination = fmt::format("{}/{}", v6_from_hex(words[0]), hex_field(words[1])),
                      .gateway = gateway == "::" ? "" : gateway,
                      .interface = std::string(words[9]),
                      .metric = static_cast<uint32_t>(hex_field(words[5]))});
  }
}

// A leaf, "|-- 10.0.0.5", is an address of this namespace when "/32 host LOCAL" follows it.
std::vector<IpAddress> local_v4_addresses(std::string_view trie) {
  std::vector<IpAddress> addresses;
  std::optional<IpAddress> leaf;
  for (std::string_view line : split_lines(trie)) {
    line = trim(line);
    if (line.starts_with("|--")) leaf = IpAddress::parse(line.substr(3));
    if (leaf && line.starts_with("/32 host LOCAL")) add_unique(addresses, *leaf);
  }
  return addresses;
}

struct Owners {
  Strings interfaces;
  int prefix_length = 32;
};

// The trie does not say which interface has an address; the routes to its subnet do.
Owners owners_by_route(const IpAddress& address, const std::vector<Route>& routes) {
  Owners owners{.prefix_length = 0};
  for (const Route& route : routes) {
    const std::optional<Subnet> subnet = Subnet::parse(route.destination);
    if (!subnet || !route.gateway.empty() || !subnet->contains(address)) continue;
    if (subnet->length == 0 || subnet->length < owners.prefix_length) continue;
    if (subnet->length > owners.prefix_length) owners = {.prefix_length = subnet->length};
    add_unique(owners.interfaces, route.interface);
  }
  return owners.interfaces.empty() ? Owners() : owners;
}

std::string owner_by_gid(const IpAddress& address, const std::vector<RdmaDevice>& rdma) {
  const std::string text = address.text();
  for (const RdmaDevice& device : rdma) {
    for (const RdmaPort& port : device.ports) {
      for (const Gid& gid : port.gids.or_empty()) {
        if (gid.address == text && gid.netdev.known()) return *gid.netdev;
      }
    }
  }
  return "";
}

Owners owners_of(const IpAddress& address, const std::vector<Route>& routes,
                 const std::vector<RdmaDevice>& rdma, const std::vector<Interface>& interfaces) {
  if (address.is_loopback()) return {{"lo"}, 8};
  Owners owners = owners_by_route(address, routes);
  if (const std::string named = owner_by_gid(address, rdma); !named.empty()) owners.interfaces = {named};
  if (!owners.interfaces.empty()) return owners;
  for (const Interface& interface : interfaces) {
    if (interface.name != "lo" && !interface.up.is(false)) owners.interfaces.push_back(interface.name);
  }
  return owners;
}

}  // namespace

Fact<std::vector<Route>> read_proc_routes(const TargetPath& root) {
  return transform(proc_net_text(root, "route"), [&](const std::string& text) {
    std::vector<Route> routes;
    add_v4_routes(text, routes);
    add_v6_routes(proc_net_text(root, "ipv6_route").or_empty(), routes);
    return routes;
  });
}

void read_proc_addresses(const TargetPath& root, const std::vector<Route>& routes,
                         const std::vector<RdmaDevice>& rdma, std::vector<Interface>& interfaces) {
  const Fact<std::string> trie = proc_net_text(root, "fib_trie");
  NameMap<Strings> addresses;
  Strings doubtful;
  for (const IpAddress& address : local_v4_addresses(trie.or_empty())) {
    const Owners owners = owners_of(address, routes, rdma, interfaces);
    if (owners.interfaces.size() == 1) {
      addresses[owners.interfaces.front()].push_back(Subnet{address, owners.prefix_length}.text());
    } else {
      append(doubtful, owners.interfaces);
    }
  }
  std::erase_if(doubtful, [&](const std::string& name) { return addresses.contains(name); });

  const Fact<std::string> v6 = proc_net_text(root, "if_inet6");
  for (const std::string_view line : split_lines(v6.or_empty())) {
    // address, index, length, scope, flags, interface
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() < 6) continue;
    addresses[std::string(words[5])].push_back(
        fmt::format("{}/{}", v6_from_hex(words[0]), hex_field(words[2])));
  }

  for (Interface& interface : interfaces) {
    if (!trie.known()) {
      interface.addresses = trie.gap();
    } else if (has(doubtful, interface.name)) {
      interface.addresses = unseen("/proc/net does not say which interface has which address");
    } else {
      interface.addresses = addresses[interface.name];
    }
  }
}

}  // namespace railcheck::collect
