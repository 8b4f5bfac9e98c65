#include "control/fleet/hosts.h"

#include <sys/utsname.h>

#include "base/file.h"
#include "base/ip.h"
#include "base/name_ranges.h"
#include "base/text.h"

namespace railcheck::fleet {
namespace {

// ssh hands names to the shell of a ProxyCommand, and takes one that starts with a dash for an option.
bool is_plain_name(std::string_view name) {
  return !name.empty() && !name.starts_with('-') &&
         lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-:%+@") == std::string::npos;
}

Result<Target> ssh_target(std::string_view entry) {
  const size_t host_start = entry.rfind('@') + 1;
  std::string_view host = entry.substr(host_start);
  if (!is_plain_name(entry) || !is_plain_name(host)) return fail("'{}' is not a host name", entry);
  std::string_view ip;
  const bool is_ipv6 = IpAddress::parse(host.substr(0, host.find('%'))).has_value();
  if (const size_t colon = host.find(':'); colon != std::string_view::npos && !is_ipv6) {
    ip = host.substr(colon + 1);
    host = host.substr(0, colon);
    if (host.empty() || !IpAddress::parse(ip)) {
      return fail("'{}' is not HOST:IP; for a port, use --ssh-command 'ssh -p PORT'", entry);
    }
  }
  return Target{.name = std::string(host),
                .kind = TargetKind::ssh,
                .address = std::string(entry.substr(0, host_start + host.size())),
                .ip = std::string(ip)};
}

// A line of a host file, without its comment and MPI settings.
std::string host_names_of(std::string_view line) {
  Strings names;
  for (const std::string_view word : split_words(line.substr(0, line.find('#')))) {
    if (!contains(word, "=")) names.emplace_back(word);
  }
  return join(names, ",");
}

}  // namespace

Result<std::vector<Target>> parse_host_list(std::string_view list) {
  std::vector<Target> targets;
  for (const std::string& entry : TRY(expand_names(list))) targets.push_back(TRY(ssh_target(entry)));
  if (targets.empty()) return fail("no host is named");
  return targets;
}

Result<std::vector<Target>> parse_hostfile(std::string_view text) {
  std::vector<Target> targets;
  size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    const std::string names = host_names_of(line);
    if (names.empty()) continue;
    append(targets, TRY(with_context(fmt::format("line {}", number), parse_host_list(names))));
    if (targets.size() > kMaxExpandedNames) return fail("more than {} hosts", kMaxExpandedNames);
  }
  if (targets.empty()) return fail("no host is named");
  return targets;
}

Result<std::vector<Target>> slurm_nodes(std::string_view node_list) {
  std::vector<Target> targets;
  for (const std::string& node : TRY(expand_names(node_list))) {
    targets.push_back({.name = node, .kind = TargetKind::slurm, .node = node, .address = node});
  }
  if (targets.empty()) return fail("there is no allocation; run railcheck inside salloc or sbatch");
  return targets;
}

Result<Target> tree_target(const std::string& folder) {
  const std::string path = TRY(real_path(folder));
  if (!is_directory(path)) return fail("{}: not a folder; unpack an archive first", folder);
  if (path == "/") return local_target();
  const std::string_view given = base_name(folder);
  return Target{.name = std::string(given == "." || given == ".." ? base_name(path) : given),
                .kind = TargetKind::root,
                .address = path};
}

Target local_target() {
  utsname system{};
  uname(&system);
  return {.name = system.nodename, .kind = TargetKind::local};
}

}  // namespace railcheck::fleet
