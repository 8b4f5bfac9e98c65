#include "target/collect/rtnetlink.h"

#include <net/if.h>
#include <sys/socket.h>

// The kernel's headers come second, so that they leave out what glibc has declared.
#include <linux/dcbnl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include <array>
#include <functional>
#include <map>
#include <set>

#include "base/ip.h"
#include "base/text.h"
#include "target/collect/path.h"

namespace railcheck::collect {
namespace {

using InterfaceNamer = std::function<std::string(int index)>;

// Empty unless the bytes are an IPv4 or IPv6 address.
std::string address_text(std::optional<std::string_view> bytes) {
  if (!bytes || (bytes->size() != 4 && bytes->size() != 16)) return "";
  IpAddress address = *IpAddress::parse("0.0.0.0");
  std::copy_backward(bytes->begin(), bytes->end(), address.bytes.end());
  return address.text();
}

std::string address_bytes(const IpAddress& address) {
  return {address.bytes.begin() + (address.is_v4() ? 12 : 0), address.bytes.end()};
}

std::string prefix_text(std::optional<std::string_view> bytes, int length) {
  return bytes ? fmt::format("{}/{}", address_text(bytes), length) : "";
}

std::string mac_text(std::string_view bytes) {
  Strings pairs;
  for (const char byte : bytes) pairs.push_back(fmt::format("{:02x}", static_cast<uint8_t>(byte)));
  return join(pairs, ":");
}

bool is_ip_family(int family) { return family == AF_INET || family == AF_INET6; }

Interface parse_link(const ifinfomsg& header, const Attributes& attributes) {
  Interface interface{.name = attributes.text(IFLA_IFNAME), .index = header.ifi_index};
  interface.kind = attributes.nested(IFLA_LINKINFO).text(IFLA_INFO_KIND);
  interface.hardware_type = header.ifi_type;
  interface.up = (header.ifi_flags & IFF_UP) != 0;
  interface.running = (header.ifi_flags & IFF_RUNNING) != 0;
  const auto mac = attributes.find(IFLA_ADDRESS);
  interface.mac = mac ? Fact<std::string>(mac_text(*mac)) : absent();
  if (const auto mtu = attributes.get<int>(IFLA_MTU)) interface.mtu = *mtu;
  if (const auto changes = attributes.get<uint32_t>(IFLA_CARRIER_CHANGES)) {
    interface.carrier_changes = uint64_t{*changes};
  }
  return interface;
}

void stack_links(const Strings& replies, std::map<int, Interface>& interfaces) {
  for (const std::string& reply : replies) {
    const auto own = interfaces.find(struct_at<ifinfomsg>(reply).value_or(ifinfomsg{}).ifi_index);
    if (own == interfaces.end()) continue;
    const Attributes attributes(reply, sizeof(ifinfomsg));
    const auto master = interfaces.find(attributes.get<int>(IFLA_MASTER).value_or(0));
    if (master != interfaces.end()) {
      own->second.master = master->second.name;
      master->second.lower.push_back(own->second.name);
    }
    // A veth's link is its peer, and an index from another namespace means nothing in this one.
    if (own->second.kind == "veth" || attributes.find(IFLA_LINK_NETNSID)) continue;
    const auto below = interfaces.find(attributes.get<int>(IFLA_LINK).value_or(0));
    if (below != interfaces.end() && below != own) own->second.lower.push_back(below->second.name);
  }
}

void add_addresses(const Result<Strings>& replies, std::map<int, Interface>& interfaces) {
  for (auto& [index, interface] : interfaces) {
    interface.addresses = replies ? Fact<Strings>(Strings()) : gap_from(replies.error());
  }
  if (!replies) return;
  std::set<std::pair<int, std::string>> seen;  // kube-proxy may put every service's address on one interface
  for (const std::string& reply : *replies) {
    const auto header = struct_at<ifaddrmsg>(reply);
    if (!header || !is_ip_family(header->ifa_family)) continue;
    const auto owner = interfaces.find(static_cast<int>(header->ifa_index));
    const Attributes attributes(reply, sizeof(ifaddrmsg));
    // On a point-to-point link IFA_ADDRESS is the far end.
    const auto local = attributes.find(attributes.find(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS);
    if (owner == interfaces.end() || !local) continue;
    const auto [entry, fresh] = seen.emplace(owner->first, prefix_text(local, header->ifa_prefixlen));
    if (fresh) owner->second.addresses->push_back(entry->second);
  }
}

std::string gateway_of(const Attributes& attributes) {
  const std::string_view via = attributes.find(RTA_VIA).value_or("");
  return address_text(via.size() > sizeof(rtvia) ? via.substr(sizeof(rtvia)) : attributes.find(RTA_GATEWAY));
}

// One Route for each next hop.
std::vector<Route> parse_route(const rtmsg& header, std::string_view reply, const InterfaceNamer& name_at) {
  const Attributes attributes(reply, sizeof(rtmsg));
  Route route{.destination = prefix_text(attributes.find(RTA_DST), header.rtm_dst_len),
              .gateway = gateway_of(attributes),
              .interface = name_at(attributes.get<int>(RTA_OIF).value_or(0)),
              .source = address_text(attributes.find(RTA_PREFSRC)),
              .table = attributes.get<uint32_t>(RTA_TABLE).value_or(header.rtm_table),
              .metric = attributes.get<uint32_t>(RTA_PRIORITY).value_or(0)};
  if (route.destination.empty()) route.destination = header.rtm_family == AF_INET ? "0.0.0.0/0" : "::/0";
  std::vector<Route> routes;
  std::string_view hops = attributes.find(RTA_MULTIPATH).value_or("");
  while (const auto hop = struct_at<rtnexthop>(hops)) {
    if (hop->rtnh_len < sizeof(rtnexthop)) break;
    route.interface = name_at(hop->rtnh_ifindex);
    route.gateway = gateway_of(Attributes(hops.substr(0, hop->rtnh_len), sizeof(rtnexthop)));
    routes.push_back(route);
    hops.remove_prefix(std::min<size_t>(hops.size(), RTNH_ALIGN(hop->rtnh_len)));
  }
  if (routes.empty()) routes.push_back(route);
  return routes;
}

std::string live_interface_name(int index) {
  std::array<char, IF_NAMESIZE> name{};
  return if_indextoname(static_cast<unsigned>(index), name.data()) == nullptr ? "" : name.data();
}

Fact<Route> look_up_route(Netlink& netlink, const RouteQuery& query) {
  const std::optional<IpAddress> to = IpAddress::parse(query.destination);
  const std::optional<IpAddress> from = IpAddress::parse(query.source);
  if (!to || (from ? from->is_v4() != to->is_v4() : !query.source.empty())) {
    return failed("a route needs two addresses of one family");
  }
  const uint8_t bits = to->is_v4() ? 32 : 128;
  std::string request = bytes_of(rtmsg{.rtm_family = static_cast<uint8_t>(to->is_v4() ? AF_INET : AF_INET6),
                                       .rtm_dst_len = bits,
                                       .rtm_src_len = from ? bits : uint8_t{0},
                                       .rtm_flags = to->is_v4() ? RTM_F_LOOKUP_TABLE : 0U});
  request += attribute(RTA_DST, address_bytes(*to));
  if (from) request += attribute(RTA_SRC, address_bytes(*from));
  if (!query.interface.empty()) {
    const unsigned index = if_nametoindex(query.interface.c_str());
    if (index == 0) return failed("there is no interface " + query.interface);
    request += attribute(RTA_OIF, bytes_of(index));
  }
  const Result<std::string> reply = netlink.ask(RTM_GETROUTE, request);
  if (!reply) {
    const int code = reply.error().code;  // EACCES is a `prohibit` route
    if (code == ENETUNREACH || code == EHOSTUNREACH || code == EACCES) return absent(errno_text(code));
    return failed(reply.error().message);
  }
  Route route = parse_route(struct_at<rtmsg>(*reply).value_or(rtmsg{}), *reply, live_interface_name).front();
  if (from) route.source = from->text();
  return route;
}

std::string rule_condition(const fib_rule_hdr& header, const Attributes& attributes) {
  Strings words;
  if ((header.flags & FIB_RULE_INVERT) != 0) words.emplace_back("not");
  if (const auto mark = attributes.get<uint32_t>(FRA_FWMARK))
    words.push_back(fmt::format("fwmark {:#x}", *mark));
  // What the machine itself sends comes in by lo.
  if (const std::string input = attributes.text(FRA_IIFNAME); !input.empty() && input != "lo")
    words.push_back("iif " + input);
  return join(words, " ");
}

}  // namespace

Fact<std::vector<Interface>> dump_interfaces() {
  Netlink netlink(NETLINK_ROUTE);
  // Statistics cost a firmware call on some NICs.
  const std::string no_statistics = attribute(IFLA_EXT_MASK, bytes_of(uint32_t{RTEXT_FILTER_SKIP_STATS}));
  const Result<Strings> links = netlink.dump(RTM_GETLINK, bytes_of(ifinfomsg{}) + no_statistics);
  if (!links) return unseen(links.error().message);
  std::map<int, Interface> by_index;
  for (const std::string& reply : *links) {
    if (const auto header = struct_at<ifinfomsg>(reply)) {
      by_index[header->ifi_index] = parse_link(*header, Attributes(reply, sizeof(ifinfomsg)));
    }
  }
  stack_links(*links, by_index);
  add_addresses(netlink.dump(RTM_GETADDR, bytes_of(ifaddrmsg{})), by_index);
  return transformed(by_index, [](auto& entry) { return std::move(entry.second); });
}

Fact<std::vector<Route>> dump_routes(const std::vector<Interface>& interfaces) {
  const Result<Strings> replies = Netlink(NETLINK_ROUTE).dump(RTM_GETROUTE, bytes_of(rtmsg{}));
  if (!replies) return unseen(replies.error().message);
  std::map<int, std::string> names;
  for (const Interface& interface : interfaces) names[interface.index] = interface.name;
  std::vector<Route> routes;
  for (const std::string& reply : *replies) {
    const auto header = struct_at<rtmsg>(reply);
    if (!header || !is_ip_family(header->rtm_family) || header->rtm_type != RTN_UNICAST) continue;
    if ((header->rtm_flags & RTM_F_CLONED) != 0 || header->rtm_table == RT_TABLE_LOCAL) continue;
    append(routes, parse_route(*header, reply, [&](int index) { return names[index]; }));
  }
  return routes;
}

Fact<std::vector<RouteRule>> dump_rules() {
  const Result<Strings> replies = Netlink(NETLINK_ROUTE).dump(RTM_GETRULE, bytes_of(fib_rule_hdr{}));
  if (!replies) return gap_from(replies.error());
  std::vector<RouteRule> rules;
  for (const std::string& reply : *replies) {
    const auto header = struct_at<fib_rule_hdr>(reply);
    if (!header || !is_ip_family(header->family)) continue;
    const Attributes attributes(reply, sizeof(fib_rule_hdr));
    rules.push_back({.priority = attributes.get<uint32_t>(FRA_PRIORITY).value_or(0),
                     .ipv6 = header->family == AF_INET6,
                     .from = prefix_text(attributes.find(FRA_SRC), header->src_len),
                     .to = prefix_text(attributes.find(FRA_DST), header->dst_len),
                     .output_interface = attributes.text(FRA_OIFNAME),
                     .table = attributes.get<uint32_t>(FRA_TABLE).value_or(header->table),
                     .condition = rule_condition(*header, attributes)});
  }
  return rules;
}

std::vector<RouteLookup> look_up_routes(const std::vector<RouteQuery>& queries) {
  Netlink netlink(NETLINK_ROUTE);
  return transformed(
      queries, [&](const RouteQuery& query) { return RouteLookup{query, look_up_route(netlink, query)}; });
}

Fact<Dcb> after_namespace_move(Fact<Dcb> dcb) {
  if (!dcb.known() || dcb->pfc_mask == 0 || !dcb->dscp_map.empty()) return dcb;
  return unseen("the kernel forgot the port's DSCP map when its interface moved into this namespace");
}

Fact<Dcb> ask_dcb(const std::string& interface) {
  const std::string request = bytes_of(dcbmsg{.dcb_family = AF_UNSPEC, .cmd = DCB_CMD_IEEE_GET}) +
                              attribute(DCB_ATTR_IFNAME, interface + '\0');
  const Result<std::string> reply = Netlink(NETLINK_ROUTE).ask(RTM_GETDCB, request);
  if (reply) return parse_dcb(*reply);
  return reply.error().code == EOPNOTSUPP ? absent(interface + " has no DCB") : gap_from(reply.error());
}

Fact<Dcb> parse_dcb(std::string_view reply) {
  const Attributes ieee = Attributes(reply, sizeof(dcbmsg)).nested(DCB_ATTR_IEEE);
  // The kernel leaves out what the driver could not tell, and no PFC attribute is not the same as no PFC.
  const auto pfc = ieee.get<ieee_pfc>(DCB_ATTR_IEEE_PFC);
  if (!pfc) return unseen("the driver does not report PFC through DCB");
  Dcb dcb{.pfc_mask = pfc->pfc_en};
  if (const auto ets = ieee.get<ieee_ets>(DCB_ATTR_IEEE_ETS)) {
    dcb.priority_to_class.assign(std::begin(ets->prio_tc), std::end(ets->prio_tc));
  }
  for (const std::string_view entry : ieee.nested(DCB_ATTR_IEEE_APP_TABLE).all(DCB_ATTR_IEEE_APP)) {
    const auto app = struct_at<dcb_app>(entry);
    if (app && app->selector == IEEE_8021QAZ_APP_SEL_DSCP)
      dcb.dscp_map.push_back({app->protocol, app->priority});
  }
  sort_by(dcb.dscp_map, &DscpMapping::dscp);
  return dcb;
}

}  // namespace railcheck::collect
