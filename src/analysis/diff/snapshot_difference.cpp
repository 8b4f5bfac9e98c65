#include <array>

#include "analysis/diff/difference.h"
#include "base/ip.h"
#include "base/parallel.h"
#include "base/text.h"
#include "hardware/counters.h"
#include "model/host_json.h"

namespace railcheck::analysis {
namespace {

constexpr std::string_view kNoText = "(none)";

std::string brief(JsonView value) {
  constexpr size_t kMostCharacters = 120;
  if (value.is_null()) return std::string(kNoText);
  if (value["gap"].string()) return fmt::format("({})", value["gap"].text());
  if (value.is_object() ||
      (value.is_array() && !value.elements().empty() && value.elements()[0].is_object())) {
    return "present";
  }
  return (value.string() ? value.text() : value.dump()).substr(0, kMostCharacters);
}

// Between machines an address counts only by its kind and prefix length.
std::string without_address(const std::string& text) {
  const std::optional<Subnet> subnet = Subnet::parse(text);
  if (!subnet || subnet->address.is_unspecified() || subnet->address.is_loopback()) return text;
  return fmt::format("{}{}{}", subnet->address.is_link_local() ? "link-local " : "",
                     subnet->address.is_v4() ? "IPv4" : "IPv6",
                     contains(text, "/") ? text.substr(text.find('/')) : "");
}

// The JSON of each of a host's members, so that only those which differ have to be parsed.
NameMap<std::string> members_without(const Host& host, const Marks& ignored) {
  NameMap<std::string> members;
  for_each_field(host, [&](const Marks& field, const auto& member) {
    JsonWriter out(JsonStyle::compact, ignored.flags);
    out.begin_object();
    detail::MemberWriter{out}(field, member);
    out.end_object();
    members.emplace(field.key, out.take());
  });
  return members;
}

class HostComparison {
 public:
  HostComparison(const Host& before, const Host& after) : after_(after) {
    target_ = before.target.name == after.target.name ? after.target.name
                                                      : before.target.name + " -> " + after.target.name;
    const auto machine = [](const Host& host) {
      return host.target.node.empty() ? host.target.name : host.target.node;
    };
    same_place_ = before.target.name == after.target.name && machine(before) == machine(after);
    if (before.unreachable || after.unreachable) {
      const auto state = [](const Host& host) { return host.unreachable ? "not reached" : "reached"; };
      record({}, "target", state(before), state(after));
      return;
    }
    const Marks ignored = same_place_ ? kVolatile : kVolatile | kPerMachine | kSerial;
    const NameMap<std::string> later = members_without(after, ignored);
    for (const auto& [key, earlier] : members_without(before, ignored)) {
      if (earlier == later.at(key)) continue;
      const Result<JsonDocument> a = JsonDocument::parse(earlier);
      const Result<JsonDocument> b = JsonDocument::parse(later.at(key));
      if (a && b) compare({}, a->root(), b->root());
    }
  }

  std::vector<Change> take_changes() { return std::move(changes_); }

 private:
  struct Place {
    std::string subject;
    std::string path;

    Place member(std::string_view key) const {
      return {subject, path.empty() ? std::string(key) : fmt::format("{}.{}", path, key)};
    }
    Place element(const std::string& key) const { return subject.empty() ? Place{key, path} : member(key); }
  };

  void record(const Place& place, std::string what, std::string before, std::string after) {
    if (before == after) return;
    changes_.push_back({target_, place.subject, std::move(what), std::move(before), std::move(after)});
    changes_.back().is_fact = true;
  }

  bool is_noise(const Place& place, std::string_view key) const {
    if (place.path.starts_with("details.")) {
      if (place.path.ends_with("standard")) return !describe_counter(CounterSource::standard, key).error;
      if (place.path.ends_with("hardware")) return !describe_counter(CounterSource::hardware, key).error;
      if (place.path.ends_with("values")) return !describe_counter(CounterSource::ethtool, key).error;
    }
    if (key != "speed_gts") return false;
    // A GPU, and the bridge above it, slow their link when idle.
    return any_of(after_.pci.or_empty(), [&](const PciDevice& device) {
      const bool gpu = device.vendor.is(kVendorNvidia) || device.vendor.is(kVendorAmd);
      return gpu && (device.address == place.subject ||
                     (!device.bridges.empty() && device.bridges.back() == place.subject));
    });
  }

  std::string comparable(const std::string& text) const { return same_place_ ? text : without_address(text); }

  // Elements are paired by this key, so that an added element does not shift the rest.
  std::string key_of(const Place& place, JsonView element) const {
    if (!element.is_object()) return comparable(brief(element));
    if (place.path == "cabling.wires" && !element["interface"].text().empty())
      return element["interface"].text();
    if (element["port"].is_object())
      return fmt::format("{}:{}", element["port"]["device"].text(), brief(element["port"]["port"]));
    if (place.path == "network.routes") {
      return fmt::format("{} dev {} table {}", comparable(element["destination"].text()),
                         element["interface"].text(), brief(element["table"]));
    }
    if (place.path == "network.rules") {
      return fmt::format("{}{} from {}", element["ipv6"].boolean() == true ? "IPv6 " : "",
                         brief(element["priority"]), comparable(element["from"].text()));
    }
    if (place.path == "network.interfaces") return element["name"].text();
    for (const std::string_view key : {"index", "name", "address", "path", "number", "node", "id", "pci",
                                       "dscp", "to_node", "interface"}) {
      if (!element[key].is_null()) return brief(element[key]);
    }
    return element.dump();
  }

  // A node's pod interfaces, and their routes, come and go with its pods.
  bool belongs_to_a_pod(JsonView element) const {
    const Interface* interface = after_.interface(element["interface"].text());
    const bool veth = element["kind"].string() == "veth" && element["name"].string() != "eth0";
    return veth || (interface != nullptr && interface->kind == "veth" && interface->name != "eth0");
  }

  void compare_arrays(const Place& place, JsonView a, JsonView b) {
    const std::vector<JsonView> some = a.elements().empty() ? b.elements() : a.elements();
    if (!some.empty() && !some[0].is_object()) {
      const auto listed = [&](JsonView array) {
        const Strings items =
            transformed(array.elements(), [&](JsonView element) { return key_of(place, element); });
        return items.empty() ? std::string(kNoText) : join(items, ", ");
      };
      record(place, place.path, listed(a), listed(b));
      return;
    }
    NameMap<std::array<JsonView, 2>> pairs;
    for (const JsonView element : a.elements()) pairs[key_of(place, element)][0] = element;
    for (const JsonView element : b.elements()) pairs[key_of(place, element)][1] = element;
    for (const auto& [key, pair] : pairs) {
      if (!belongs_to_a_pod(pair[0]) && !belongs_to_a_pod(pair[1]))
        compare(place.element(key), pair[0], pair[1]);
    }
  }

  void compare(const Place& place, JsonView a, JsonView b) {
    if (a.same_as(b)) return;
    const auto is_record = [](JsonView value) { return value.is_object() && !value["gap"].string(); };
    if (a.is_array() && b.is_array()) {
      compare_arrays(place, a, b);
    } else if (is_record(a) && is_record(b)) {
      NameMap<std::array<JsonView, 2>> members;
      for (const auto& [key, value] : a.members()) members[std::string(key)][0] = value;
      for (const auto& [key, value] : b.members()) members[std::string(key)][1] = value;
      for (const auto& [key, pair] : members) {
        // An interface that came or went has already been reported.
        const bool repeats = place.path == "network.ipv4_conf" && (pair[0].is_null() || pair[1].is_null());
        // An older snapshot lacks these facts on every device.
        const bool newer = (key == "aer" || key == "health") && (pair[0].is_null() || pair[1].is_null());
        if (!repeats && !newer && !is_noise(place, key)) compare(place.member(key), pair[0], pair[1]);
      }
    } else if (comparable(brief(a)) != comparable(brief(b))) {
      record(place, place.path, brief(a), brief(b));
    }
  }

  const Host& after_;
  std::vector<Change> changes_;
  std::string target_;
  bool same_place_ = true;
};

}  // namespace

std::vector<std::optional<size_t>> pair_targets(const std::vector<Target>& before,
                                                const std::vector<Target>& after) {
  if (before.size() == 1 && after.size() == 1) return {0};
  std::vector<std::optional<size_t>> partners(before.size());
  std::vector<bool> taken(after.size());
  for (const auto key : {&Target::name, &Target::node}) {
    std::multimap<std::string_view, size_t> waiting;
    for (size_t i = 0; i < after.size(); ++i) {
      if (!taken[i] && !(after[i].*key).empty()) waiting.emplace(after[i].*key, i);
    }
    for (size_t i = 0; i < before.size(); ++i) {
      const auto found = waiting.find(before[i].*key);
      if (partners[i] || found == waiting.end()) continue;
      partners[i] = found->second;
      taken[found->second] = true;
      waiting.erase(found);
    }
  }
  return partners;
}

Difference compare_snapshots(const std::vector<Host>& before, const std::vector<Host>& after) {
  Difference difference;
  const auto partners = pair_targets(transformed(before, &Host::target), transformed(after, &Host::target));
  std::vector<std::vector<Change>> changes(before.size());
  parallel_for(before.size(), computing_threads(), [&](size_t i) {
    if (const std::optional<size_t> partner = partners[i]) {
      changes[i] = HostComparison(before[i], after[*partner]).take_changes();
    } else {
      changes[i].push_back({before[i].target.name, "", "target", "present", std::string(kNoText)});
    }
  });
  std::vector<bool> paired(after.size());
  for (size_t i = 0; i < before.size(); ++i) {
    append(difference.changes, std::move(changes[i]));
    if (const std::optional<size_t> partner = partners[i]) paired[*partner] = true;
  }
  for (size_t i = 0; i < after.size(); ++i) {
    if (!paired[i])
      difference.changes.push_back({after[i].target.name, "", "target", std::string(kNoText), "present"});
  }
  return difference;
}

}  // namespace railcheck::analysis
