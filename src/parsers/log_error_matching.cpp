#include "base/text.h"
#include "parsers/lines.h"
#include "parsers/log_errors.h"

namespace railcheck::parsers {
namespace {

const LogError* first_match(std::vector<LinePattern> LogError::* patterns, std::string_view line) {
  for (const LogError& error : all_log_errors()) {
    for (const LinePattern& pattern : error.*patterns) {
      if (contains(line, pattern.text) && contains(line, pattern.also)) return &error;
    }
  }
  return nullptr;
}

// The status is written as "with status=12", "with error 12,", "Failed status 12:" or "Failed status-x (12)".
const LogError* match_completion_status(std::string_view line) {
  if (!contains(line, "Got completion") && !(contains(line, "Failed status") && contains(line, "wr_id")))
    return nullptr;
  for (const std::string_view marker : {"status=", "with error ", "Failed status ", "("}) {
    const int status = to_index(number_after(line, marker).value_or(0));
    if (status == 0) continue;
    const LogError* known = find_where(
        all_log_errors(), [&](const LogError& error) { return has(error.completion_statuses, status); });
    return known != nullptr ? known : find_log_error(kUnknownError);
  }
  return nullptr;
}

}  // namespace

const LogError* find_log_error(std::string_view id) {
  return find_where(all_log_errors(), [&](const LogError& error) { return error.id == id; });
}

const LogError* match_any_line(std::string_view line) {
  // Nearly every line of a log has none of these phrases, which one pass shows.
  static const Phrases kTexts = [] {
    std::vector<std::string_view> texts{"Got completion", "Failed status"};
    for (const LogError& error : all_log_errors()) {
      for (const LinePattern& pattern : error.on_any_line) texts.push_back(pattern.text);
    }
    return Phrases(std::move(texts));
  }();
  if (!kTexts.any_in(line)) return nullptr;
  const LogError* error = first_match(&LogError::on_any_line, line);
  return error != nullptr ? error : match_completion_status(line);
}

const LogError* match_error_line(std::string_view line) {
  const LogError* error = match_any_line(line);
  return error != nullptr ? error : first_match(&LogError::on_error_line, line);
}

}  // namespace railcheck::parsers

// `explain --parsed` writes "log.no-device" as "no_device", and "log.error" as "other_error".
void railcheck::Codec<const railcheck::parsers::LogError*>::write(JsonWriter& out,
                                                                  const parsers::LogError* error) {
  const std::string name = replace_all(error->id.substr(error->id.find('.') + 1), "-", "_");
  out.string(error->is_unknown() ? "other_" + name : name);
}
