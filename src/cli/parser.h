#pragma once

#include "cli/command.h"

namespace railcheck::cli {

// Runs the command that the arguments name, or prints the help or the version.
Result<ExitCode> run_command(Strings arguments);

// Sets the flags that `declare` names. Returns the command's help if that was asked for, and otherwise "".
Result<std::string> parse_flags(const CommandEntry& entry, const Strings& arguments,
                                const std::function<void(Flags&)>& declare);

Result<ExitCode> print_help(const std::string& text);

}  // namespace railcheck::cli
