#include "model/policy_file.h"

#include <cmath>

#include "base/file.h"
#include "base/ip.h"
#include "base/name_ranges.h"
#include "base/text.h"
#include "base/units.h"
#include "model/toml.h"

namespace railcheck {
namespace {

// toml++ recurses once for each part of a dotted key, so a line's length bounds its use of the stack.
constexpr size_t kMaxPolicyBytes = kMiB;
constexpr size_t kMaxDotsInLine = 4096;
constexpr double kMaxGbps = 25600;

constexpr std::string_view kExpectKeys = "gpus, rails, rail_gbps, mtu, nvlinks, lossless, dscp, priority";
constexpr std::string_view kTestKeys =
    "expect_gbps, pass_ratio, peer_ratio, latency_usec, tcp_gbps, busbw_gbs, group_label";

// Where a key that stands in the wrong table belongs; empty if it is no key at all.
std::string_view home_of(const std::string& key) {
  if (has(split_list(kExpectKeys), key)) return "under [expect]";
  if (has(split_list(kTestKeys), key)) return "under [test]";
  return key == "for" || key == "profile" ? "at the top, before the first table" : "";
}

// "; did you mean 'rails'?", or else the choices if they are few.
std::string hint(std::string_view given, const Strings& choices) {
  constexpr size_t kLongerThanAnyChoice = 100;
  given = given.substr(0, kLongerThanAnyChoice);
  const std::string wanted = replace_all(lower(given), "-", "_");
  const std::string* best = nullptr;
  size_t best_distance = std::max<size_t>(2, given.size() / 4) + 1;
  for (const std::string& choice : choices) {
    const size_t distance = edit_distance(wanted, replace_all(choice, "-", "_"));
    if (distance < best_distance) {
      best = &choice;
      best_distance = distance;
    }
  }
  if (best != nullptr) return fmt::format("; did you mean '{}'?", *best);
  return choices.size() > 12 ? "" : "; the choices are " + join(choices, ", ");
}

// A value with what an error has to say about it: its key and where it stands.
class Entry {
 public:
  Entry(const toml::node& node, std::string key, const std::string& path)
      : node_(node), key_(std::move(key)), path_(path) {}

  const std::string& key() const { return key_; }

  Failure error(std::string_view message) const {
    return fail("{}, line {}: {}", path_, node_.source().begin.line, message);
  }
  Failure must_be(std::string_view what) const { return error(fmt::format("'{}' must be {}", key_, what)); }

  Result<std::vector<Entry>> members() const {
    if (!node_.is_table()) return must_be(fmt::format("a table, as in [{}]", key_));
    std::vector<Entry> entries;
    for (const auto& [key, value] : *node_.as_table())
      entries.emplace_back(value, std::string(key.str()), path_);
    return entries;
  }

  // The members of a table whose keys are fixed.
  Result<std::vector<Entry>> members(const Strings& keys) const {
    std::vector<Entry> entries = TRY(members());
    for (const Entry& entry : entries) {
      if (has(keys, entry.key_)) continue;
      if (const std::string_view home = home_of(entry.key_); !home.empty()) {
        return entry.error(fmt::format("'{}' belongs {}", entry.key_, home));
      }
      const std::string where = key_.empty() ? "" : fmt::format(" in [{}]", key_);
      return entry.error(fmt::format("unknown key '{}'{}{}", entry.key_, where, hint(entry.key_, keys)));
    }
    return entries;
  }

  // A lone value counts as a list of one.
  std::vector<Entry> elements() const {
    if (!node_.is_array()) return {*this};
    std::vector<Entry> entries;
    for (const toml::node& element : *node_.as_array()) entries.emplace_back(element, key_, path_);
    return entries;
  }

  bool is_table() const { return node_.is_table(); }

  Result<std::string> text() const {
    const std::string_view value = node_.is_string() ? trim(node_.as_string()->get()) : "";
    if (value.empty()) return must_be("text in quotes, and not empty");
    return std::string(value);
  }

  Result<std::string> patterns() const {
    std::string value = TRY(text());
    if (const Result<> checked = check_name_patterns(value); !checked) return error(checked.error().message);
    return value;
  }

  Result<bool> boolean() const {
    if (!node_.is_boolean()) return must_be("true or false, without quotes");
    return node_.as_boolean()->get();
  }

  Result<int> whole(int least, int most) const {
    const int64_t value = node_.is_integer() ? node_.as_integer()->get() : int64_t{least} - 1;
    if (value < least || value > most)
      return must_be(fmt::format("a whole number from {} to {}", least, most));
    return static_cast<int>(value);
  }

  Result<double> positive(double most) const {
    const double value = number();
    if (!std::isfinite(value) || value <= 0 || value > most) {
      return must_be(fmt::format("a number above 0 and at most {}", most));
    }
    return value;
  }

  Result<double> rate() const {
    const double gbps = node_.is_string() ? parse_gbps(node_.as_string()->get()).value_or(0) : number();
    if (!std::isfinite(gbps) || gbps <= 0 || gbps > kMaxGbps) {
      return must_be(fmt::format(R"(a rate of up to {} Gb/s, such as 400, "400G" or "400Gb/s")", kMaxGbps));
    }
    return gbps;
  }

  Result<std::string> date() const {
    std::optional<toml::date> day = node_.value_exact<toml::date>();
    if (node_.is_string()) {
      const toml::parse_result bare = toml::parse("day = " + node_.as_string()->get().substr(0, 16));
      if (bare) day = bare["day"].value_exact<toml::date>();
    }
    if (!day) return must_be("a date such as 2027-01-31");
    return fmt::format("{:04}-{:02}-{:02}", day->year, day->month, day->day);
  }

  Result<std::string> one_of(const Strings& choices) const {
    const std::string value = TRY(text());
    for (const std::string& choice : choices) {
      if (choice == replace_all(value, "_", "-")) return choice;
    }
    return error(fmt::format("'{}' cannot be '{}'{}", key_, value, hint(value, choices)));
  }

  // Dashes stand for an enumerator's underscores.
  template <NamedEnum E>
  Result<E> choice() const {
    const std::string name = TRY(one_of(split_list(replace_all(enumerator_list(E{}), "_", "-"))));
    return *enum_named<E>(replace_all(name, "-", "_"));
  }

 private:
  double number() const {
    if (node_.is_integer()) return static_cast<double>(node_.as_integer()->get());
    return node_.is_floating_point() ? node_.as_floating_point()->get() : 0;
  }

  const toml::node& node_;
  std::string key_;
  const std::string& path_;
};

Result<> read_expectations(const Entry& table, Policy& policy) {
  for (const Entry& entry : TRY(table.members(split_list(kExpectKeys)))) {
    const std::string& key = entry.key();
    if (key == "gpus") policy.gpus = TRY(entry.whole(0, 1024));
    if (key == "rails") policy.rails = TRY(entry.whole(0, 1024));
    if (key == "rail_gbps") policy.rail_gbps = TRY(entry.rate());
    if (key == "mtu") policy.mtu = TRY(entry.whole(256, 65535));
    if (key == "nvlinks") policy.nvlinks = TRY(entry.whole(0, 256));
    if (key == "lossless") policy.lossless = TRY(entry.boolean());
    if (key == "dscp") policy.dscp = TRY(entry.whole(0, 63));
    if (key == "priority") policy.priority = TRY(entry.whole(0, 7));
  }
  return {};
}

Result<> read_thresholds(const Entry& table, Policy& policy) {
  for (const Entry& entry : TRY(table.members(split_list(kTestKeys)))) {
    const std::string& key = entry.key();
    if (key == "expect_gbps") policy.expect_gbps = TRY(entry.rate());
    if (key == "pass_ratio") policy.pass_ratio = TRY(entry.positive(1));
    if (key == "peer_ratio") policy.peer_ratio = TRY(entry.positive(1));
    if (key == "latency_usec") policy.latency_usec = TRY(entry.positive(1e7));
    if (key == "tcp_gbps") policy.tcp_gbps = TRY(entry.rate());
    if (key == "busbw_gbs") policy.busbw_gbs = TRY(entry.positive(1e5));
    if (key == "group_label") policy.group_label = TRY(entry.text());
  }
  return {};
}

Result<> read_groups(const Entry& table, Policy& policy) {
  NameMap<std::string> group_of;
  size_t named = 0;
  for (const Entry& group : TRY(table.members())) {
    for (const Entry& element : group.elements()) {
      const Result<Strings> nodes = expand_names(join(split_names(TRY(element.text()), " \t\n"), ","));
      if (!nodes) return element.error(nodes.error().message);
      for (const std::string& node : *nodes) {
        const auto [known, added] = group_of.emplace(node, group.key());
        if (added) policy.groups[group.key()].push_back(node);
        if (known->second == group.key()) continue;
        return element.error(fmt::format("{} is in both '{}' and '{}'", node, known->second, group.key()));
      }
      named += nodes->size();
      if (named > kMaxExpandedNames) {
        return element.error(fmt::format("the groups name more than {} nodes", kMaxExpandedNames));
      }
    }
  }
  return {};
}

Result<NicRule> read_nic_rule(const Entry& table) {
  NicRule rule;
  for (const Entry& entry : TRY(table.members({"match", "role", "rail"}))) {
    if (entry.key() == "role") rule.role = TRY(entry.choice<NicRole>());
    if (entry.key() == "rail") rule.rail = TRY(entry.text());
    if (entry.key() != "match") continue;
    rule.match = TRY(entry.patterns());
    if (contains(rule.match, "/") && !Subnet::parse(rule.match)) {
      return entry.error(fmt::format("'{}' is not a subnet such as 10.1.0.0/16", rule.match));
    }
  }
  if (rule.match.empty()) return table.error("a [[nic]] needs 'match'");
  if (!rule.rail.empty() && rule.role != NicRole::rail) {
    return table.error("only a [[nic]] whose role is 'rail' can name a rail");
  }
  return rule;
}

Failure unknown_check(const Entry& entry, const std::string& id, const Strings& known) {
  return entry.error(fmt::format("no check is called '{}'{}", id, hint(id, known)));
}

// TOML makes a nested table of `pcie.link-width = "warn"`, so an id can be spelled with or without quotes.
Result<> read_severities(const Entry& table, const std::string& prefix, const Strings& known,
                         Policy& policy) {
  for (const Entry& entry : TRY(table.members())) {
    const std::string id = prefix + entry.key();
    if (entry.is_table() && prefix.empty()) {
      TRY(read_severities(entry, id + ".", known, policy));
      continue;
    }
    if (!known.empty() && !has(known, id)) return unknown_check(entry, id, known);
    const Status severity = *enum_named<Status>(TRY(entry.one_of({"fail", "warn", "info", "skip"})));
    if (!policy.severity.emplace(id, severity).second) {
      return entry.error(fmt::format("'{}' is given two severities", id));
    }
  }
  return {};
}

Result<Waiver> read_waiver(const Entry& table, const Strings& known) {
  Waiver waiver;
  for (const Entry& entry : TRY(table.members({"check", "target", "subject", "reason", "expires"}))) {
    if (entry.key() == "target") waiver.target = TRY(entry.patterns());
    if (entry.key() == "subject") waiver.subject = TRY(entry.patterns());
    if (entry.key() == "reason") waiver.reason = TRY(entry.text());
    if (entry.key() == "expires") waiver.expires = TRY(entry.date());
    if (entry.key() != "check") continue;
    waiver.check = TRY(entry.text());
    const auto named = [&](const std::string& id) {
      return name_matches(waiver.check, id, NameKind::device);
    };
    if (!known.empty() && !any_of(known, named)) return unknown_check(entry, waiver.check, known);
  }
  if (waiver.check.empty() && waiver.target.empty() && waiver.subject.empty()) {
    return table.error("a [[waiver]] needs a 'check', a 'target' or a 'subject'");
  }
  if (waiver.reason.empty()) return table.error("a [[waiver]] needs a 'reason'");
  if (waiver.expires.empty()) return table.error("a [[waiver]] needs an expiry date: expires = 2027-01-31");
  return waiver;
}

Result<> read_section(const Entry& section, const Strings& known, Policy& policy) {
  const std::string& key = section.key();
  if (key == "expect") return read_expectations(section, policy);
  if (key == "test") return read_thresholds(section, policy);
  if (key == "groups") return read_groups(section, policy);
  if (key == "severity") return read_severities(section, "", known, policy);
  if (key == "profile") policy.profile = TRY(section.choice<Profile>());
  for (const Entry& element : section.elements()) {
    if (key == "for") add_unique(policy.stacks, TRY(element.choice<Stack>()));
    if (key == "nic") policy.nics.push_back(TRY(read_nic_rule(element)));
    if (key == "waiver") policy.waivers.push_back(TRY(read_waiver(element, known)));
  }
  return {};
}

}  // namespace

Result<Policy> parse_policy(std::string_view text, const std::string& path, const Strings& known_checks) {
  size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    if (static_cast<size_t>(std::count(line.begin(), line.end(), '.')) > kMaxDotsInLine) {
      return fail("{}, line {}: more than {} dots in one line", path, number, kMaxDotsInLine);
    }
  }
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    return fail("{}, line {}: not valid TOML: {}", path, parsed.error().source().begin.line,
                parsed.error().description());
  }
  const Strings keys{"for", "profile", "expect", "test", "groups", "nic", "severity", "waiver"};
  Policy policy;
  for (const Entry& section : TRY(Entry(parsed.table(), "", path).members(keys))) {
    TRY(read_section(section, known_checks, policy));
  }
  return policy;
}

Result<Policy> read_policy(const std::string& path, const Strings& known_checks) {
  return parse_policy(TRY(read_input(path, kMaxPolicyBytes)), path, known_checks);
}

}  // namespace railcheck
