#include "render/fix_script.h"

#include "base/quote.h"
#include "base/text.h"
#include "model/waivers.h"

namespace railcheck::render {
namespace {

constexpr std::string_view kScriptPreamble = R"(#!/bin/sh
# Written by `railcheck fix`. Read it, then run it as root on each machine or pod that it names.
#
#   sh SCRIPT         runs the part for this host name
#   sh SCRIPT NAME    runs the part for NAME, where the host name differs
#
# A second run changes nothing. The settings last until the next boot: copy them into the machine's
# network configuration to keep them. Changing QoS, rings or an MTU interrupts traffic on that port.
)";

// What runs in one place: on a machine, or inside a pod.
struct ScriptPart {
  std::string name;
  Strings aliases;  // other names under which it may find itself
  std::vector<Finding> faults;
};

class ScriptParts {
 public:
  explicit ScriptParts(const std::vector<Host>& hosts) {
    for (const Host& host : hosts) {
      if (host.unreachable || host.target.kind == TargetKind::pod) continue;
      const size_t part = add(machines_, host.machine_id(), host.target.name);
      alias(part, host.target.name);
      alias(part, host.system.hostname.value_or(""));
      places_[host.target.name] = {part, part};
    }
    for (const Host& host : hosts) {
      if (host.unreachable || host.target.kind != TargetKind::pod) continue;
      const Target& pod = host.target;
      const size_t node = add(machines_, host.machine_id(), pod.node.empty() ? pod.name : pod.node);
      alias(node, pod.node);
      // A pod on the host's network has the node's interfaces, routes and host name.
      const size_t own = pod.host_network ? node : add(pods_, pod.name, pod.name);
      alias(own, host.system.hostname.value_or(""));
      places_[pod.name] = {node, own};
    }
  }

  ScriptPart* part_for(const Finding& finding) {
    const Place* place = lookup(places_, finding.target);
    if (place == nullptr) return nullptr;
    const bool inside = finding.owner == Owner::pod || finding.owner == Owner::image;
    return &parts_[inside ? place->own : place->machine];
  }

  // Each name leads to one part: an alias that is also another part's name or alias is dropped.
  std::vector<ScriptPart> finish() && {
    NameMap<int> claims;
    for (ScriptPart& part : parts_) {
      while (claims[part.name] > 0) part.name += "+";
      ++claims[part.name];
    }
    for (const ScriptPart& part : parts_) {
      for (const std::string& name : part.aliases) ++claims[name];
    }
    for (ScriptPart& part : parts_) {
      std::erase_if(part.aliases, [&](const std::string& name) { return claims[name] > 1; });
    }
    return std::move(parts_);
  }

 private:
  struct Place {
    size_t machine = 0;
    size_t own = 0;
  };

  size_t add(NameMap<size_t>& index, const std::string& key, const std::string& name) {
    const auto [entry, added] = index.emplace(key, parts_.size());
    if (added) parts_.push_back({.name = name});
    return entry->second;
  }

  void alias(size_t part, const std::string& name) {
    if (!name.empty() && name != parts_[part].name) add_unique(parts_[part].aliases, name);
  }

  std::vector<ScriptPart> parts_;
  NameMap<size_t> machines_;
  NameMap<size_t> pods_;
  NameMap<Place> places_;
};

// A node and its pods report one fault, but only one of them may know the remedy.
void add_fault(ScriptPart& part, const Finding& finding) {
  Finding* same = find_where(part.faults, [&](const Finding& fault) {
    return fault.check == finding.check && fault.summary == finding.summary;
  });
  if (same == nullptr) return part.faults.push_back(finding);
  append(same->remedy, finding.remedy);
}

Strings lines_of(const ScriptPart& part) {
  Strings lines;
  for (const Finding& fault : part.faults) {
    // The fixed words come first, so that no outside text can become a shellcheck directive.
    lines.push_back(printable(fmt::format("# {} {}: {}", fault.status == Status::fail ? "FAIL" : "WARN",
                                          fault.check, fault.summary)));
    // "Remove the line" needs the evidence, which names the file.
    if (fault.remedy.empty() && !fault.consequence.empty())
      lines.push_back("#   Why: " + printable(fault.consequence));
    if (!fault.fix.empty()) {
      lines.push_back(fmt::format("#   {}{}: {}", fault.remedy.empty() ? "By hand" : "Fix",
                                  fault.owner ? fmt::format(" ({})", name_of(*fault.owner)) : "",
                                  printable(fault.fix)));
    }
    for (const std::string& command : fault.remedy)
      add_unique(lines, fmt::format("{{ {}; }} || status=1", command));
  }
  return lines;
}

std::string indented_lines(const Strings& lines, std::string_view indent) {
  std::string text;
  for (const std::string& line : lines) text += fmt::format("{}{}\n", indent, line);
  return text;
}

// Always quoted: a machine may be called `esac`.
std::string case_pattern(const Strings& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i % 6 == 0 ? " | \\\n  " : " | ";
    const std::string word = shell_quote(names[i]);
    text += word == names[i] ? "'" + word + "'" : word;
  }
  return text;
}

// Parts with the same lines share a branch.
std::string case_statement(const std::vector<ScriptPart>& parts) {
  const auto body_of = [](const ScriptPart& part) {
    const bool mends = any_of(part.faults, [](const Finding& fault) { return !fault.remedy.empty(); });
    return indented_lines(lines_of(part), "    ") +
           (mends ? "" : "    echo \"Nothing on $here that a script can mend.\"\n");
  };
  std::string text = "here=${1:-$(uname -n)}\ncase $here in\n";
  for (const auto& [body, alike] : group_by(parts, body_of)) {
    Strings names;
    for (const ScriptPart* part : alike) {
      names.push_back(part->name);
      append(names, part->aliases);
    }
    text += fmt::format("  {})\n{}    ;;\n", case_pattern(names), body);
  }
  return text +
         "  *)\n"
         "    echo \"This script has no part for $here; give the name that railcheck used for it.\" >&2\n"
         "    status=1\n"
         "    ;;\n"
         "esac\n";
}

std::string caveats(const Report& report, const std::vector<Host>& hosts) {
  Strings lines;
  for (const Host& host : hosts) {
    if (!host.unreachable) continue;
    lines.push_back(printable(fmt::format("Not reached: {} ({})", host.target.name, *host.unreachable)));
  }
  Strings unknown;
  for (const Finding& finding : report.findings) {
    if (finding.status == Status::unknown) add_unique(unknown, printable(finding.check));
  }
  if (!unknown.empty()) lines.push_back("Not seen, and so not mended: " + list_of(unknown, 4));
  return lines.empty() ? "" : "#\n" + indented_lines(lines, "# ");
}

}  // namespace

std::string fix_script(const Report& report, const std::vector<Host>& hosts) {
  if (!any_of(report.findings, [](const Finding& finding) { return is_fault(finding.status); }))
    return "#!/bin/sh\n# railcheck found nothing to mend.\n" + caveats(report, hosts);

  ScriptParts builder(hosts);
  for (const Finding& finding : report.findings) {
    if (ScriptPart* part = is_fault(finding.status) ? builder.part_for(finding) : nullptr)
      add_fault(*part, finding);
  }
  const std::vector<ScriptPart> parts = std::move(builder).finish();
  // A tree is named after its folder, and what it says of its host name proves nothing.
  const bool lone_tree = hosts.size() == 1 && hosts.front().target.kind == TargetKind::root;
  std::string script(kScriptPreamble);
  script += caveats(report, hosts);
  if (lone_tree) script += "#\n# Made from a tree of files: it runs on any machine, whatever its name.\n";
  // Quoted names may hold what looks like an expansion, a typographic quote or a final backslash.
  script += "# shellcheck disable=SC1003,SC1112,SC2016\nset -u\nstatus=0\n\n";
  script += lone_tree ? indented_lines(lines_of(parts.front()), "") : case_statement(parts);
  return script + "\nexit \"$status\"\n";
}

}  // namespace railcheck::render
