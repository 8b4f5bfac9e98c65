// What people type: policies, env files with the libraries' own grammars, host lists and quantities.

#include "base/file.h"
#include "base/ip.h"
#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/text.h"
#include "control/fleet/hosts.h"
#include "fuzz/targets.h"
#include "model/env_file.h"
#include "model/policy_file.h"
#include "model/variables.h"
#include "support/hosts.h"

namespace railcheck::fuzz {
namespace {

void try_host_list(std::string_view text) {
  for (const Target& host : fleet::parse_hostfile(text).value_or(std::vector<Target>{})) {
    require(!host.address.starts_with('-') && shell_quote(host.address) == host.address,
            "a host's name is no option and no shell");
  }
}

void try_ranges(std::string_view list) {
  Strings names = expand_names(list).value_or(Strings{});
  Strings again = expand_names(join(fold_names(names), ",")).value_or(names);
  for (Strings* each : {&names, &again}) {
    std::sort(each->begin(), each->end());
    each->erase(std::unique(each->begin(), each->end()), each->end());
  }
  require(again == names, "folded names expand to the same names");
}

void try_word(std::string_view word) {
  require(parse_seconds(word).value_or(0) >= 0 && parse_gbps(word).value_or(0) >= 0,
          "no quantity is negative");
  format_bytes(parse_bytes(word).value_or(0));
  if (const std::optional<Subnet> subnet = Subnet::parse(word))
    require(Subnet::parse(subnet->text()) == subnet, "a subnet reads back");
  const std::string shown = printable(word);
  require(printable(shown) == shown, "printable text stays as it is");
  require(shell_split(shell_quote(shown)).value() == Strings{shown}, "a quoted word is one word");
}

void run_settings(std::string_view input) {
  static const Host kHost = shrunk(test::roce_host());
  const std::string text = decode_text(std::string(input)).value_or("");
  try_host_list(text);
  try_ranges(text.substr(0, text.find_first_of(" \n")));
  for (const std::string_view line : split_lines(text)) try_word(line);
  if (const Result<Policy> policy = parse_policy(text, "policy.toml"); policy && contains(text, "=")) {
    exercise({kHost}, *policy);
  } else if (const Result<EnvFile> file = parse_env_file(text); file && !file->variables.empty()) {
    std::vector<Host> hosts{kHost};
    hosts[0].workload.variables = fabric_variables(file->variables);
    exercise(hosts, {.stacks = {Stack::nccl, Stack::nixl, Stack::deepep}});
  }
}

}  // namespace

FuzzTarget settings_target() {
  return {"settings", run_settings, [] { return seed_file("settings"); }};
}

}  // namespace railcheck::fuzz
