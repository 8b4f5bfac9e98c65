#pragma once

// The host that wrote a library's line. Processes that share an output cut into each other's lines, which
// glues other text to the front of that name or takes its start away.

#include <string_view>
#include <unordered_set>

#include "base/containers.h"

namespace railcheck::parsers {

// The length of what is glued to the front of a host's name: all before one of `hosts`, or else a usual last
// column of nccl-tests, as in "-1gpu-1". 0 if there is neither.
size_t glued_length(std::string_view word, const Strings& hosts);

// NCCL writes HOST:PID:THREAD [GPU], and UCX [HOST:PID:THREAD], ahead of the level.
struct LineWriter {
  std::string_view host;  // as it stands; empty if the line names none
  std::string_view pid;
};
LineWriter writer_ending(std::string_view head);

// Mends a name by those of the earlier lines.
class LineWriters {
 public:
  // The result lasts until the next call. `opens` says that the line is among a process's first, where a new
  // name is expected, so mending it takes stronger signs.
  std::string_view host_ending(std::string_view head, bool opens = false);

 private:
  std::string_view mended(const LineWriter& writer, std::string_view before, bool opens) const;

  Strings hosts_;
  std::unordered_set<size_t> processes_;  // hashes of each host with a pid
};

}  // namespace railcheck::parsers
