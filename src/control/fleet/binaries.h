#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace railcheck::fleet {

struct Binary {
  std::string arch;  // as `uname -m` spells it
  std::string path;
  std::string sha256;
  size_t size = 0;
};

Result<std::string> own_binary_path();

// The binaries that can be sent: this one first, then each railcheck-ARCH that lies beside it.
Result<std::vector<Binary>> find_binaries();

}  // namespace railcheck::fleet
