#include "parsers/nic_listings.h"

#include <array>

#include "base/ip.h"
#include "hardware/counters.h"
#include "parsers/capture.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostListedHosts = 1024;
constexpr size_t kMostListedPorts = 256;  // of one machine
constexpr size_t kMostListedEntries = 65536;

// The lines by which each tool's output is known, also where grep has left only some. In ListingTool's order.
constexpr std::array<std::string_view, 5> kListingCues{
    R"(hca_id:[ \t])", " state [A-Z_]+ physical_state ",
    R"([ \t]\d+[ \t]+\d+[ \t]+([0-9a-f]{4}:){7}[0-9a-f]{4})",
    "DCBX mode: |Priority trust state: |PFC configuration:",
    R"(NIC statistics:|_phy: \d|_prio\d_[a-z_]+: \d|_pci_signal_integrity: \d)"};

std::optional<ListingTool> tool_begun_by(std::string_view line) {
  static const std::vector<Phrases> kCues =
      transformed(kListingCues, [](std::string_view cue) { return Phrases::matching({std::string(cue)}); });
  const auto* cue = find_where(kCues, [&](const Phrases& each) { return each.any_in(line); });
  return cue != nullptr ? std::optional(static_cast<ListingTool>(cue - kCues.data())) : std::nullopt;
}

// The interface in "$ mlnx_qos -i eth2" or "ethtool -S eth2"; empty for any other line, and for a variable.
std::string interface_in_command(std::string_view line) {
  static const Phrases kCommands({"mlnx_qos -i ", "mlnx_qos --interface=", "ethtool -S "});
  const std::string_view name = word_after(kCommands.after_first(line).value_or(""), "");
  return contains(name, "$") ? "" : excerpt(name.substr(0, name.find_first_of("|;")));
}

// "PORT_ACTIVE" and "ACTIVE".
Fact<PortState> port_state_named(std::string_view word) {
  const std::optional<PortState> state = enum_named<PortState>(replace_all(lower(word), "port_", ""));
  return state ? Fact<PortState>(*state) : Fact<PortState>();
}

RdmaPort& listed_port(NicListing& listing, std::string_view name, int number) {
  RdmaDevice* device = find_where(listing.devices, [&](const RdmaDevice& each) { return each.name == name; });
  if (device == nullptr) device = &listing.devices.emplace_back(RdmaDevice{.name = excerpt(name)});
  RdmaPort* port = find_where(device->ports, [&](const RdmaPort& each) { return each.number == number; });
  return port != nullptr ? *port : device->ports.emplace_back(RdmaPort{.number = number});
}

void add_listed_gid(RdmaPort& port, int index, std::string_view text, Fact<GidType> type,
                    std::string_view netdev) {
  const std::optional<IpAddress> address = IpAddress::parse(text);
  if (!address || address->is_unspecified()) return;
  if (!port.gids.known()) port.gids = std::vector<Gid>{};
  if (port.gids->size() >= kMostListedPorts) return;
  port.gids->push_back({.index = index, .address = address->text(), .type = std::move(type)});
  if (!netdev.empty()) port.gids->back().netdev = excerpt(netdev);
}

// "link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev eth2". InfiniBand has its LIDs before the state.
void read_rdma_link(NicListing& listing, std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  const auto* name = find_where(words, [](std::string_view word) { return contains(word, "/"); });
  if (name == nullptr || !contains(line, " physical_state ")) return;
  const size_t slash = name->find('/');
  RdmaPort& port = listed_port(listing, name->substr(0, slash),
                               to_index(leading_number(name->substr(slash + 1)).value_or(1)));
  port.state = port_state_named(word_after(line, " state "));
  port.physical_state = excerpt(word_after(line, " physical_state "));
  port.link_layer = contains(line, " subnet_prefix ") ? LinkLayer::infiniband : LinkLayer::ethernet;
}

// "mlx5_0  1  3  0000:...:ffff:c000:0201  192.0.2.1  v2  eth2". InfiniBand's rows have no interface.
void read_gid_row(NicListing& listing, std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  if (words.size() < 5 || !parse_uint(words[1]) || !parse_uint(words[2]) || !IpAddress::parse(words[3]))
    return;
  const auto* version = find_where(words, [](std::string_view word) { return word == "v1" || word == "v2"; });
  if (version == nullptr) return;
  RdmaPort& port = listed_port(listing, words[0], to_index(*parse_double(words[1])));
  const std::string_view netdev = version == &words.back() ? "" : words.back();
  port.state = PortState::active;
  if (!port.link_layer.is(LinkLayer::ethernet))
    port.link_layer = netdev.empty() && *version == "v1" ? LinkLayer::infiniband : LinkLayer::ethernet;
  add_listed_gid(port, to_index(*parse_double(words[2])), words[3],
                 *version == "v1" ? GidType::v1 : GidType::v2, netdev);
}

bool is_statistic_kept(std::string_view name) {
  return any_of(counter_catalogue(), [&](const CounterInfo& counter) {
    return counter.source == CounterSource::ethtool && counter.name == name;
  });
}

}  // namespace

std::string_view NicListingReader::cues() const {
  static const std::string kAll =
      join(Strings(kListingCues.begin(), kListingCues.end()), "|") + "|mlnx_qos -|ethtool -S";
  return kAll;
}

void NicListingReader::read_devinfo(NicListing& listing, Place& place, std::string_view line) {
  const std::string_view key = line.substr(0, line.find(':'));
  const std::string_view value = text_after(line, ":").value_or("");
  const std::string_view word = word_after(value, "");
  if (key == "hca_id" && listing.devices.size() < kMostListedPorts) {
    listing.devices.push_back({.name = excerpt(word)});
    listing.verbs.push_back({.name = excerpt(word)});
  }
  if (listing.devices.empty()) return;
  RdmaDevice& device = listing.devices.back();
  VerbsDevice& verbs = listing.verbs.back();
  const double number = as_figure(leading_number(word)).value_or(0);
  if (key == "fw_ver") device.firmware = excerpt(word);
  if (key == "board_id") device.board_id = excerpt(word);
  if (key == "sys_image_guid") device.system_guid = excerpt(word);
  if (key == "vendor_part_id") device.hca_type = "MT" + excerpt(word);
  if (key == "transport" && word == "iWARP") device.node_type = "RNIC";
  if (key == "port" && parse_uint(word) && device.ports.size() < kMostListedPorts) {
    device.ports.push_back({.number = to_index(number)});
    verbs.ports.push_back({.number = to_index(number)});
  }
  if (device.ports.empty()) return;
  RdmaPort& port = device.ports.back();
  if (key == "state") port.state = port_state_named(word);
  if (key == "phys_state") port.physical_state = excerpt(word);
  if (key == "link_layer") port.link_layer = enum_named<LinkLayer>(lower(word)).value_or(LinkLayer::unknown);
  if (key == "active_mtu" && number > 0) verbs.ports.back().active_mtu = to_index(number);
  if (key == "active_width") place.lanes = number;
  if (key == "active_speed" && number * place.lanes > 0) port.rate_gbps = number * place.lanes;
  if (key.starts_with("GID[")) {
    const Fact<GidType> type = contains(value, "RoCE v")
                                   ? Fact<GidType>(value.ends_with("v2") ? GidType::v2 : GidType::v1)
                                   : Fact<GidType>();
    add_listed_gid(port, to_index(number_after(key, "[").value_or(0)), word, type, "");
  }
}

void NicListingReader::add_interface(NicListing& listing, Place& place) {
  std::string name = std::exchange(place.interface, {});
  if (name.empty() || any_of(listing.interfaces, [&](const Interface& seen) { return seen.name == name; }))
    name = fmt::format("port {}", listing.interfaces.size() + 1);
  listing.interfaces.push_back({.name = name});
  place.dcb = {};
}

void NicListingReader::read_qos(NicListing& listing, Place& place, std::string_view line) {
  constexpr int kDscpCount = 64;
  const bool trust = line.starts_with("Priority trust state:");
  const Interface* last = listing.interfaces.empty() ? nullptr : &listing.interfaces.back();
  if (last == nullptr || line.starts_with("DCBX mode:") || (trust && last->trusts_dscp.known()) ||
      (line.starts_with("PFC configuration:") && last->dcb.known()))
    add_interface(listing, place);
  Interface& interface = listing.interfaces.back();
  if (trust) interface.trusts_dscp = line.ends_with("dscp");
  if (line.starts_with("prio:") && place.dcb.dscp_map.size() < kDscpCount) {
    const int priority = to_index(number_after(line, "prio:").value_or(0)) % 8;
    for (const std::string& dscp : split_list(text_after(line, "dscp:").value_or("")))
      place.dcb.dscp_map.push_back({to_index(parse_double(dscp).value_or(0)) % kDscpCount, priority});
  }
  const std::vector<double> enabled = line.starts_with("enabled") ? numbers_in(line) : std::vector<double>{};
  if (enabled.size() != 8) return;
  for (size_t priority = 0; priority < enabled.size(); ++priority)
    place.dcb.pfc_mask |= enabled[priority] > 0 ? 1U << priority : 0;
  // Any entry stands for trust in DSCP, and the others then have their usual priority.
  if (place.dcb.dscp_map.empty()) place.dcb.dscp_map.emplace_back();
  if (interface.trusts_dscp.is(false)) place.dcb.dscp_map.clear();
  interface.dcb = place.dcb;
}

bool NicListingReader::read_statistic(NicListing& listing, Place& place, std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  const std::optional<uint64_t> value = parse_uint(word_after(line, ":"));
  const bool kept = value && is_statistic_kept(name);
  if (line.starts_with("NIC statistics:") || listing.counters.empty() ||
      (kept && lookup(*listing.counters.back().values, name) != nullptr)) {
    add_interface(listing, place);
    listing.counters.push_back({listing.interfaces.back().name, CounterValues{}});
  }
  if (kept) (*listing.counters.back().values)[name] = *value;
  return value && !contains(name, " ");
}

void NicListingReader::choose_listing(Place& place, std::string_view host, ListingTool tool,
                                      std::string_view line) {
  place.listing.reset();
  for (size_t i = listings_.size(); i-- > 0 && !place.listing;) {
    if (listings_[i].tool == tool && listings_[i].host == host) place.listing = i;
  }
  // A device that comes a second time is another machine's.
  const auto is_named = [&](const RdmaDevice& device) { return device.name == word_after(line, "hca_id:"); };
  if (!place.listing ||
      (tool == ListingTool::ibv_devinfo && any_of(listings_[*place.listing].devices, is_named))) {
    place.listing = listings_.size();
    listings_.push_back({.host = std::string(host), .tool = tool});
  }
  const NicListing& listing = listings_[*place.listing];
  if (listing.devices.size() + listing.interfaces.size() >= kMostListedPorts ||
      listings_.size() > 4 * kMostListedHosts)
    entries_ = kMostListedEntries;
}

bool NicListingReader::feed(std::string_view line, std::string_view sender) {
  static const Phrases kAny = Phrases::matching({std::string(cues())});
  const bool cued = kAny.any_in(line);
  if ((!cued && places_.empty()) || entries_ >= kMostListedEntries) return false;
  // A line's own first word can look like a host's label, as "hca_id:" does.
  const LabelledLine labelled = sender.empty() ? split_label(line) : LabelledLine{};
  if (!labelled.label.empty() && (places_.contains(labelled.label) || kAny.any_in(labelled.text))) {
    sender = labelled.label;
    line = labelled.text;
  }
  if (!places_.contains(sender) && (!cued || places_.size() >= kMostListedHosts)) return false;
  Place& place = places_[std::string(sender)];
  if (std::string interface = interface_in_command(line); !interface.empty()) {
    place = {.interface = std::move(interface)};
    return false;
  }
  if (const std::optional<ListingTool> tool = cued ? tool_begun_by(line) : std::nullopt) {
    entries_ += tool == ListingTool::ethtool && !line.starts_with("NIC") ? 0 : 1;
    choose_listing(place, sender, *tool, line);
  }
  if (!place.listing) return false;
  NicListing& listing = listings_[*place.listing];
  if (listing.tool == ListingTool::ibv_devinfo) read_devinfo(listing, place, line);
  if (listing.tool == ListingTool::rdma_link && cued) read_rdma_link(listing, line);
  if (listing.tool == ListingTool::show_gids && cued) read_gid_row(listing, line);
  if (listing.tool == ListingTool::mlnx_qos) read_qos(listing, place, line);
  return listing.tool == ListingTool::ethtool && listing.counters.size() < kMostListedPorts &&
         read_statistic(listing, place, line);
}

void NicListingReader::finish(Capture& capture, const std::string& /*label*/) {
  if (entries_ >= kMostListedEntries)
    add_unique(capture.left_out, "there are more machines or devices than can be read at once");
  std::erase_if(listings_, [](const NicListing& listing) {
    return listing.devices.empty() && listing.interfaces.empty();
  });
  capture.listings = std::move(listings_);
}

}  // namespace railcheck::parsers
