#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "support/temp_dir.h"
#include "target/collect/collect.h"

namespace railcheck::collect {

// A folder of files. Content that starts with "-> " makes a link.
class Tree : public test::TempDir {
 public:
  using Files = std::vector<std::pair<std::string, std::string>>;

  Tree() = default;
  Tree(std::initializer_list<Files::value_type> files) { add("", files); }

  void add(const std::string& folder, const Files& files) const {
    for (const auto& [name, content] : files) {
      const std::string path = folder.empty() ? name : fmt::format("{}/{}", folder, name);
      content.starts_with("-> ") ? link(path, content.substr(3)) : write(path, content);
    }
  }

  Host host(const WorkloadChoice& choice = {}) const {
    Result<Host> read = read_host(path(), choice);
    EXPECT_TRUE(read) << read.error().message;
    return read.value_or(Host());
  }
};

// "known", or the kind of gap.
template <typename T>
std::string_view state_of(const Fact<T>& fact) {
  return fact.known() ? "known" : name_of(fact.gap().gap);
}

// As in /proc/PID/cmdline and environ.
inline std::string nul_terminated(const Strings& words) {
  std::string bytes;
  for (const std::string& word : words) bytes.append(word).push_back('\0');
  return bytes;
}

}  // namespace railcheck::collect
