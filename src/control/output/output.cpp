#include "control/output/output.h"

#include <unistd.h>
#include <cerrno>
#include "base/file.h"
#include "base/process.h"
#include "base/progress.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "base/text.h"
#include "render/failing_nodes.h"
#include "render/formats.h"
#include "render/text.h"

namespace railcheck::control {
namespace {

struct Destination {
  Format format;
  std::string path;  // empty for stdout
};

std::optional<Format> format_of_name(std::string_view path) {
  const std::string name = lower(path);
  if (name.ends_with(".json")) return Format::json;
  if (name.ends_with(".xml")) return Format::junit;
  if (name.ends_with(".prom")) return Format::prometheus;
  if (name.ends_with(".html") || name.ends_with(".htm")) return Format::html;
  if (name.ends_with(".txt")) return Format::text;
  return std::nullopt;
}

// A single -o without a FORMAT: prefix replaces stdout. Otherwise files come in addition to stdout,
// each in the format of its prefix or its name.
std::vector<Destination> destinations(const OutputOptions& options) {
  std::vector<Destination> chosen;
  bool stdout_taken = false;
  for (const std::string& output : options.files) {
    const size_t colon = output.find(':');
    std::optional<Format> format =
        colon == std::string::npos ? std::nullopt : enum_named<Format>(output.substr(0, colon));
    const std::string path = format ? output.substr(colon + 1) : output;
    if (!format && options.files.size() == 1) {
      format = options.format;
      stdout_taken = true;
    }
    if (!format) format = format_of_name(path);
    chosen.push_back({format.value_or(options.format.value_or(Format::text)), path == "-" ? "" : path});
    stdout_taken = stdout_taken || path == "-";
  }
  if (!stdout_taken) chosen.insert(chosen.begin(), {options.format.value_or(Format::text), ""});
  return chosen;
}

bool stdout_takes_colour() {
  return isatty(STDOUT_FILENO) == 1 && own_variable("NO_COLOR").value_or("").empty() &&
         own_variable("TERM") != "dumb";
}

// Every destination is tried, so that one bad path does not lose a long run's other copies.
Result<> write_each(const OutputOptions& options,
                    const std::function<Result<>(const Destination&, const TextSink&)>& render) {
  Result<> first_error;
  for (const Destination& destination : destinations(options)) {
    const TextSource content = [&](const TextSink& sink) {
      std::optional<Progress> progress(std::in_place, "Writing the output");
      return render(destination, [&](std::string_view piece) {
        if (destination.path.empty()) progress.reset();  // the output may go to the same terminal
        return sink(piece);
      });
    };
    const Result<> written =
        destination.path.empty() ? content(print) : write_file_from(destination.path, content);
    if (first_error) first_error = written;
  }
  return first_error;
}

// Standard output holds the names alone, so that it can be piped.
std::string node_list(const Report& report, FailOn fail_on) {
  const render::FailingNodes failing = render::failing_nodes(report, fail_on);
  for (const std::string& line : failing.left_out) tell("railcheck: " + line);
  return join(failing.names, "\n") + (failing.names.empty() ? "" : "\n");
}

std::string render_report(const Report& report, const Destination& destination,
                          const OutputOptions& options) {
  switch (destination.format) {
    case Format::json:
      return report_to_json(report);
    case Format::junit:
      return render::render_junit(report, options.fail_on);
    case Format::prometheus:
      return render::render_prometheus(report);
    case Format::html:
      return render::render_html(report);
    case Format::nodes:
      return node_list(report, options.fail_on);
    case Format::text:
      break;
  }
  return render::render_text(report, {.colour = destination.path.empty() && stdout_takes_colour(),
                                      .verbose = options.verbose,
                                      .commands = options.commands});
}

}  // namespace

Result<> check_destinations(const OutputOptions& options) {
  for (const Destination& destination : destinations(options)) {
    const std::string& path = destination.path;
    if (path.empty()) continue;
    if (is_directory(path)) return fail_errno("cannot write " + path, EISDIR);
    const std::string folder(parent_path(path));
    if (!path_exists(path) && access(folder.c_str(), W_OK) != 0)
      return fail_errno("cannot write " + path, errno);
  }
  return {};
}

bool lists_passes(const OutputOptions& options) {
  return options.verbose || options.commands || any_of(destinations(options), [](const Destination& to) {
           return to.format != Format::text && to.format != Format::nodes;
         });
}

Result<> write_report(const Report& report, const OutputOptions& options) {
  return write_each(options, [&](const Destination& to, const TextSink& sink) {
    return sink(render_report(report, to, options));
  });
}

Result<> write_pieces(const TextSource& text, const TextSource& json, const OutputOptions& options) {
  return write_each(options, [&](const Destination& to, const TextSink& sink) -> Result<> {
    if (to.format == Format::text) return text(sink);
    if (to.format == Format::json) return json(sink);
    return fail("this command writes text or json, not {}", name_of(to.format));
  });
}

Result<> write_text_or_json(const Renderer& text, const Renderer& json, const OutputOptions& options) {
  return write_pieces([&](const TextSink& sink) { return sink(text()); },
                      [&](const TextSink& sink) { return sink(json()); }, options);
}

Result<> print(std::string_view text) {
  return with_context("standard output", write_output(STDOUT_FILENO, text));
}

void tell(std::string_view line) { (void)write_all(STDERR_FILENO, printable(without_secrets(line)) + "\n"); }

}  // namespace railcheck::control
