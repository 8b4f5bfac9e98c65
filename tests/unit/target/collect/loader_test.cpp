#include "target/collect/loader.h"

#include <elf.h>

#include <array>

#include "target/collect/netlink.h"
#include "unit/target/collect/tree.h"

namespace railcheck::collect {
namespace {

constexpr uint32_t kX86Library = 0x0003;
constexpr uint32_t kX8664Library = 0x0303;

// A library whose code holds one version by chance, and whose strings hold the true one.
std::string elf_library() {
  const std::string code = "NCCL version 9.9.9";
  const std::string strings = nul_terminated({"NCCL version %d", "NCCL version 2.28.9+cuda13.0"});
  const std::string names = nul_terminated({"", ".rodata"});
  const size_t strings_at = sizeof(Elf64_Ehdr) + code.size();
  const size_t names_at = strings_at + strings.size();
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, 'E', 'L', 'F'}, .e_shoff = names_at + names.size(), .e_shnum = 2, .e_shstrndx = 0};
  return bytes_of(header) + code + strings + names + bytes_of(Elf64_Shdr{.sh_offset = names_at}) +
         bytes_of(Elf64_Shdr{.sh_name = 1, .sh_offset = strings_at, .sh_size = strings.size()});
}

std::string version_in(const Tree& tree, const std::string& library) {
  tree.write("library", library);
  return embedded_version(TargetPath::tree(tree.path()) / "library", "NCCL version");
}

// ld.so.cache with the same name for each architecture.
std::string loader_cache(const std::vector<std::pair<uint32_t, std::string>>& copies) {
  std::string cache = "glibc-ld.so.cache1.1" + bytes_of(static_cast<uint32_t>(copies.size()));
  cache.resize(48);
  const auto texts_at = static_cast<uint32_t>(cache.size() + (24 * copies.size()));
  std::string texts = nul_terminated({"libnccl.so.2"});
  for (const auto& [flags, path] : copies) {
    cache +=
        bytes_of(std::array<uint32_t, 6>{flags, texts_at, texts_at + static_cast<uint32_t>(texts.size())});
    texts += nul_terminated({path});
  }
  return cache + texts;
}

std::string cached_nccl(const Tree& tree, const std::string& cache) {
  tree.write("etc/ld.so.cache", cache);
  const TargetPath root = TargetPath::tree(tree.path());
  return search_places({.root = root, .folder = root / "proc/self"}).cache["libnccl.so.2"];
}

TEST(Elf, GivesTheVersionAmongItsStrings) { EXPECT_EQ(version_in(Tree(), elf_library()), "2.28.9"); }

TEST(Elf, ThatIsCutOrGarbledGivesOnlyWhatItHolds) {
  const Tree tree;
  const std::string whole = elf_library();
  const Strings held{"", "9.9.9", "2.28.9"};
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string garbled = whole;
    garbled[at] = '\xff';
    EXPECT_TRUE(has(held, version_in(tree, garbled))) << at;
    EXPECT_TRUE(has(held, version_in(tree, whole.substr(0, at)))) << at;
  }
}

TEST(LoaderCache, PassesOver32BitCopiesAndAnOlderFormatsPart) {
  const Tree tree;
  const std::string cache = loader_cache({{kX86Library, "/lib32/a"}, {kX8664Library, "/opt/nccl/b"}});
  EXPECT_EQ(cached_nccl(tree, cache), "/opt/nccl/b");
  EXPECT_EQ(cached_nccl(tree, "ld.so-1.7.0 and its entries" + cache), "/opt/nccl/b");
}

TEST(LoaderCache, ThatIsCutOrCountsTooManyGivesNoPartOfAPath) {
  const Tree tree;
  const std::string whole = loader_cache({{kX8664Library, "/opt/nccl/b"}});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_EQ(cached_nccl(tree, whole.substr(0, size)), "") << size;
  }
  EXPECT_EQ(cached_nccl(tree, std::string(whole).replace(20, 4, 4, '\xff')), "/opt/nccl/b");
}

}  // namespace
}  // namespace railcheck::collect
