// The files of a --root tree. An input is a file's name, a line end and the content that stands in its place.

#include <elf.h>

#include <filesystem>

#include "analysis/topology/topology.h"
#include "base/text.h"
#include "fuzz/targets.h"
#include "support/temp_dir.h"
#include "target/collect/collect.h"
#include "target/collect/netlink.h"

namespace railcheck::fuzz {
namespace {

using collect::bytes_of;

std::string elf_with_strings(const std::string& strings) {
  const std::string data = std::string(".rodata") + '\0' + strings;
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3}, .e_shoff = sizeof header, .e_shnum = 1};
  const Elf64_Shdr section{.sh_offset = sizeof header + sizeof section, .sh_size = data.size()};
  return bytes_of(header) + bytes_of(section) + data;
}

std::string loader_cache() {
  const std::array<uint32_t, 13> count_and_entry{1, 0, 0, 0, 0, 0, 0, 0x303, 77, 72};
  return "glibc-ld.so.cache1.1" + bytes_of(count_and_entry) + "/opt/libnccl.so.2" + '\0';
}

std::string config_space() {
  std::string config(4096, '\0');
  return config.replace(0x100, 8, bytes_of(std::array<uint32_t, 2>{0x0001000d, 0x001d005f}));
}

Strings tree_seeds() {
  Strings seeds = seed_file("tree");
  for (std::string& seed : seeds) {
    seed = replace_all(seed, "$PORT", "$NIC/infiniband/mlx5_0/ports/1");
    seed = replace_all(seed, "$NIC", "$SWITCH/0000:18:00.0");
    seed = replace_all(seed, "$SWITCH", "sys/devices/pci0000:15/0000:15:01.0/0000:16:00.0/0000:17:00.0");
    seed = replace_all(seed, "\\0", {"\0", 1});
  }
  seeds.push_back("opt/libnccl.so.2\n" + elf_with_strings("NCCL version 2.28.9+cuda13.0"));
  seeds.push_back("etc/ld.so.cache\n" + loader_cache());
  seeds.push_back("sys/devices/pci0000:15/0000:15:01.0/0000:16:00.0/0000:17:00.0/config\n" + config_space());
  return seeds;
}

std::string name_in(std::string_view input) { return std::string(input.substr(0, input.find('\n'))); }

class SeededTree {
 public:
  SeededTree() {
    for (const std::string& seed : tree_seeds()) put(seeds_[name_in(seed)] = seed);
  }

  // Only the seeds' own names are taken, so that nothing is written outside the tree.
  void run(std::string_view input) const {
    const std::string* original = lookup(seeds_, name_in(input));
    if (original == nullptr || !contains(input, "\n")) return;
    put(input);
    std::vector<Host> hosts{collect::read_host(folder_.path(), {}).value()};
    hosts[0].target.name = "tree";
    hosts[0].details =
        collect::read_details(folder_.path(), analysis::detail_queries(analysis::survey(hosts, {}))[0]);
    put(*original);
    exercise(hosts, {.stacks = {Stack::nccl, Stack::nixl, Stack::deepep}});
  }

 private:
  void put(std::string_view input) const {
    const std::string name = name_in(input);
    const std::string_view content = input.substr(name.size() + 1);
    std::filesystem::remove(folder_.path() + "/" + name);
    const std::string destination = content.starts_with("-> ") ? name_in(content.substr(3, 1000)) : "";
    if (destination.empty() || contains(destination, {"\0", 1})) {
      folder_.write(name, content);
    } else {
      folder_.link(name, destination);
    }
  }

  test::TempDir folder_;
  NameMap<std::string> seeds_;
};

void run_tree(std::string_view input) {
  static const SeededTree kTree;
  kTree.run(input);
}

}  // namespace

FuzzTarget tree_target() { return {"tree", run_tree, tree_seeds}; }

}  // namespace railcheck::fuzz
