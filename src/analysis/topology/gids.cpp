#include "analysis/topology/gids.h"

#include "base/text.h"

namespace railcheck::analysis {
namespace {

std::optional<Subnet> address_on(const Interface& interface, const Gid& gid) {
  const std::optional<IpAddress> wanted = IpAddress::parse(gid.address);
  for (const Subnet& subnet : interface.subnets()) {
    if (subnet.address == wanted) return subnet;
  }
  return std::nullopt;
}

// The kernel makes a default GID from the MAC address, whether or not the interface has IPv6.
bool is_default_gid_of(const Interface& interface, const Gid& gid) {
  if (!is_link_local(gid)) return false;
  const std::vector<std::string_view> mac = split(interface.mac.or_empty(), ':');
  const std::optional<IpAddress> address = IpAddress::parse(gid.address);
  if (mac.size() != 6 || !address) return true;
  for (size_t i = 3; i < 6; ++i) {
    if (parse_uint(mac[i], 16) != address->bytes.at(10 + i)) return false;
  }
  return true;
}

}  // namespace

const Gid* gid_at(const RdmaPort& port, int index) {
  return find_where(port.gids.or_empty(), [&](const Gid& gid) { return gid.index == index; });
}

bool is_ipv4(const Gid& gid) {
  const std::optional<IpAddress> address = IpAddress::parse(gid.address);
  return address && address->is_v4();
}

bool is_link_local(const Gid& gid) {
  const std::optional<IpAddress> address = IpAddress::parse(gid.address);
  return address && !address->is_v4() && address->is_link_local();
}

bool is_routable(const Gid& gid) { return !gid.type.is(GidType::v1) && !is_link_local(gid); }

int gid_rank(const Gid& gid) {
  const int version = gid.type.is(GidType::v1) ? 3 : 0;
  if (is_ipv4(gid)) return version;
  return version + (is_link_local(gid) ? 2 : 1);
}

GidOwner gid_owner(const Host& host, const Gid& gid) {
  if (!host.network.interfaces.known()) return GidOwner::unknown;
  if (const Interface* interface = gid_interface(host, gid)) {
    return interface->addresses.known() ? GidOwner::own : GidOwner::unknown;
  }
  const auto unread = [](const Interface& interface) { return interface.addresses.hidden(); };
  const bool undecided = is_link_local(gid) || any_of(*host.network.interfaces, unread);
  return !gid.netdev.known() && undecided ? GidOwner::unknown : GidOwner::other;
}

const Interface* gid_interface(const Host& host, const Gid& gid) {
  if (!gid.netdev.known()) {
    return find_where(host.network.interfaces.or_empty(),
                      [&](const Interface& interface) { return address_on(interface, gid).has_value(); });
  }
  const Interface* named = host.interface(*gid.netdev);
  if (named == nullptr) return nullptr;
  return named->addresses.hidden() || address_on(*named, gid) || is_default_gid_of(*named, gid) ? named
                                                                                                : nullptr;
}

std::optional<Subnet> gid_subnet(const Host& host, const Gid& gid) {
  const Interface* interface = gid_interface(host, gid);
  return interface == nullptr ? std::nullopt : address_on(*interface, gid);
}

std::vector<const Gid*> usable_gids(const Host& host, const RdmaPort& port) {
  const bool ethernet = port.link_layer.is(LinkLayer::ethernet);
  std::vector<const Gid*> gids = pointers_where(port.gids.or_empty(), [&](const Gid& gid) {
    return !ethernet || gid_owner(host, gid) != GidOwner::other;
  });
  if (ethernet) {
    sort_by(gids, [](const Gid* gid) { return gid_rank(*gid); });
  } else if (gids.size() > 1 && gids[1]->index == 1) {
    // As NCCL does: where routers reach the port, slot 1 holds the LID for that in its prefix.
    const IpAddress routable = IpAddress::parse(gids[1]->address).value_or(IpAddress{});
    if (routable.bytes[4] != 0 || routable.bytes[5] != 0) std::swap(gids[0], gids[1]);
  }
  return gids;
}

}  // namespace railcheck::analysis
