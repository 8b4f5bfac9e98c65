#pragma once

#include <functional>
#include <optional>
#include <string>
#include "base/file.h"
#include "model/report.h"

namespace railcheck::control {

RAILCHECK_ENUM(Format, text, json, junit, prometheus, html, nodes);

struct OutputOptions {
  std::optional<Format> format;
  Strings files;  // FILE or FORMAT:FILE
  FailOn fail_on = FailOn::fail;
  bool verbose = false;
  bool commands = false;  // print the standard command behind each finding
};

// Finds a mistake in --format or -o before the work is done, rather than after it.
Result<> check_destinations(const OutputOptions& options);

// Whether some output shows the passes of `check`, rather than only their number.
bool lists_passes(const OutputOptions& options);

// Writes a concluded report in every format asked for.
Result<> write_report(const Report& report, const OutputOptions& options);

using Renderer = std::function<std::string()>;
Result<> write_pieces(const TextSource& text, const TextSource& json, const OutputOptions& options);
Result<> write_text_or_json(const Renderer& text, const Renderer& json, const OutputOptions& options);

Result<> print(std::string_view text);
// One line on stderr, made printable.
void tell(std::string_view line);

}  // namespace railcheck::control
