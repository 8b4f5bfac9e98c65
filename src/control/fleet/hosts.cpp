#include "control/fleet/hosts.h"

#include <sys/utsname.h>

#include <array>

#include "base/file.h"
#include "base/ip.h"
#include "base/name_ranges.h"
#include "base/quote.h"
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
  if (entry.find(':') < host_start) return fail("ssh takes no password before the @; use a key");
  if (!is_plain_name(entry) || !is_plain_name(host) || parse_uint(host))
    return fail("'{}' is not a host name", entry);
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

// The headings of a column of hosts, as letters in lower case. The best comes first, since squeue also prints
// a job's NAME and the number of its NODES.
constexpr std::array kHostHeadings{"nodelist", "nodelistreason", "hostname", "hostnames",  "hostlist",
                                   "nodename", "fqdn",           "host",     "hosts",      "node",
                                   "name",     "names",          "nodes",    "servername", "servers",
                                   "machine",  "machines",       "ip",       "ipaddress",  "address"};
// What sinfo and kubectl print beside a node's name.
constexpr std::array kNodeStates{"ready", "notready", "idle",    "alloc", "allocated", "mix",
                                 "mixed", "drain",    "drained", "down",  "up"};

// A row of CSV, or with a space as the separator a row of an aligned table.
Strings table_cells(std::string_view line, char separator) {
  if (separator == ' ') return split_names(line, " \t");
  Strings cells{""};
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  return cells;
}

// Finds the hosts on each line of a plain list, a table with a heading, or an Ansible inventory.
class HostfileReader {
 public:
  // They are returned as a list, which may be empty.
  Result<std::string> read(std::string_view line) {
    address_.clear();
    line = line.substr(0, line.find('#'));
    const std::string_view text = trim(line);
    if (text.find_first_not_of("-=+|,;: \t\"") == std::string_view::npos || text.starts_with("; ")) return "";
    if (text.starts_with('[') && text.ends_with(']')) {
      lists_hosts_ = !text.ends_with(":vars]") && !text.ends_with(":children]");
      return "";
    }
    if (!lists_hosts_ || line == heading_) return "";
    // Further down, such a word is a host's name.
    if (!(started_ && (text == "node" || text == "host")) && read_heading(line)) {
      if (started_)
        return fail("this looks like a heading; remove what stands above it, or put # before that");
      return "";
    }
    started_ = started_ || !text.starts_with("sep=");  // Excel's note of the separator
    return columns_ > 1 ? read_row(line) : read_list(text);
  }

  // The last line's ansible_host; empty if it had none.
  const std::string& address() const { return address_; }

 private:
  bool read_heading(std::string_view line) {
    if (line.find_first_of("0123456789=@") != std::string_view::npos) return false;
    const size_t mark = line.find_first_of("\t,;|");
    const char separator = mark == std::string_view::npos ? ' ' : line[mark];
    Strings cells = table_cells(lower(line), separator);
    for (std::string& cell : cells) std::erase_if(cell, [](char c) { return c < 'a' || c > 'z'; });
    if (separator == ' ' && cells.size() == 2 && has(kHostHeadings, cells[0] + cells[1])) cells.pop_back();
    const auto* best = find_where(kHostHeadings, [&](const char* heading) { return has(cells, heading); });
    if (best == nullptr) return false;
    heading_ = line;
    separator_ = separator;
    columns_ = cells.size();
    column_ = static_cast<size_t>(std::find(cells.begin(), cells.end(), *best) - cells.begin());
    return true;
  }

  Result<std::string> read_row(std::string_view line) const {
    const Strings cells = table_cells(line, separator_);
    // A partition without nodes, or a job that waits, has no node list.
    if (contains(heading_, "NODELIST") && column_ + 1 == columns_ &&
        (cells.size() == column_ || (cells.size() > column_ && cells[column_].starts_with('('))))
      return "";
    // In an aligned table, a cell that is empty or holds a space would shift those after it.
    if (cells.size() != columns_ && (column_ > 0 || separator_ != ' '))
      return fail("it has {}, and the heading has {}", count_of(cells.size(), "column"), columns_);
    if (trim(cells[column_]).empty()) return fail("the host's column is empty");
    return cells[column_];
  }

  Result<std::string> read_list(std::string_view line) {
    const Result<Strings> words = shell_split(line);
    if (!words) return Failure(words.error());
    Strings names;
    for (const std::string& word : *words) {
      const std::string setting = replace_all(word, "ansible_ssh_", "ansible_");
      if (setting.starts_with("ansible_host=")) address_ = setting.substr(setting.find('=') + 1);
      if (setting.starts_with("ansible_port=") && setting != "ansible_port=22")
        return fail("ansible_port is not read; remove it, and set the port in ssh's config or --ssh-command");
      if (contains(word, "=")) continue;                                // MPI's and Ansible's settings
      names.push_back(word.substr(word.starts_with("node/") ? 5 : 0));  // kubectl get nodes -o name
    }
    const Strings each = split_names(join(names, ","));
    const auto is_address = [](const std::string& name) { return IpAddress::parse(name).has_value(); };
    const auto is_state = [](const std::string& name) { return has(kNodeStates, lower(name)); };
    const bool alias = names.size() > 1 && is_address(names[0]) != is_address(names[1]);
    if (alias || (each.size() > 1 && find_where(each, is_state) != nullptr))
      return fail("this looks like a table without a heading; keep only the column of hosts");
    return join(names, ",");
  }

  std::string address_;
  bool started_ = false;
  bool lists_hosts_ = true;
  std::string_view heading_;
  char separator_ = ' ';
  size_t columns_ = 1;
  size_t column_ = 0;
};

}  // namespace

Result<std::vector<Target>> parse_host_list(std::string_view list) {
  std::vector<Target> targets;
  for (const std::string& entry : TRY(expand_names(list))) targets.push_back(TRY(ssh_target(entry)));
  if (targets.empty()) return fail("no host is named");
  return targets;
}

Result<std::vector<Target>> parse_hostfile(std::string_view text) {
  std::vector<Target> targets;
  HostfileReader reader;
  size_t number = 0;
  std::string
      title;  // the line of a first entry such as "Cluster" or "box,rack", which no other entry resembles
  for (const std::string_view line : split_lines(text)) {
    const std::string where = fmt::format("line {}", ++number);
    const std::string names = TRY(with_context(where, reader.read(line)));
    if (names.empty()) continue;
    const bool has_digit = names.find_first_of("0123456789") != std::string::npos;
    if (!title.empty() && has_digit && lower(names) == names)
      return fail("{}: this looks like a heading; write 'hostname' above the hosts, and a host in lower case",
                  title);
    title = targets.empty() && !has_digit && (lower(names) != names || contains(line, ",")) ? where : "";
    std::vector<Target> hosts = TRY(with_context(where, parse_host_list(names)));
    if (!reader.address().empty()) {
      if (hosts.size() > 1) return fail("{}: ansible_host gives several hosts one address", where);
      hosts[0].address = TRY(with_context(where, ssh_target(reader.address()))).address;
    }
    append(targets, std::move(hosts));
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
