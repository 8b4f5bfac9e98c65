#pragma once

// Variables as people write or dump them: NAME=value lines, a shell's exports, a launch line, a systemd unit,
// a Dockerfile's ENV, a copy of /proc/PID/environ. What cannot be read with certainty is refused, and a line
// is never quoted back, as it may hold a secret.

#include <optional>
#include <string>
#include <string_view>

#include "base/process.h"

namespace railcheck {

struct EnvFile {
  Environment variables;
  Strings command;  // the launch line, if it shows which server runs or what the job uses
};

// $NAME stands for what an earlier line set, or else for what `inherited` holds. The gate gives that, as
// its command will really get these variables.
Result<EnvFile> parse_env_file(std::string_view text, const std::optional<Environment>& inherited = {});
Result<EnvFile> read_env_file(const std::string& path, const std::optional<Environment>& inherited = {});

}  // namespace railcheck
