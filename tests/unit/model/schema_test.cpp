// The files in schemas/ are made from the model's own field lists, so they cannot drift from it.

#include <gtest/gtest.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "model/host.h"
#include "model/json.h"
#include "model/report.h"

namespace railcheck {
namespace {

// Fields that scripts may rely on. Later releases add others, so none is forbidden.
template <typename T>
Strings required_fields() {
  if (std::is_same_v<T, Finding>) return {"check", "status", "target", "subject", "summary"};
  if (std::is_same_v<T, Measurement>) return {"test", "bytes", "from", "to"};
  if (std::is_same_v<T, Endpoint>) return {"target", "device"};
  if (std::is_same_v<T, Suspect>) return {"kind", "target", "subject", "summary", "alternatives"};
  if (std::is_same_v<T, Report>) return {"schema", "verdict", "findings", "measurements", "suspects"};
  if (std::is_same_v<T, Host>) return {"target"};
  if (std::is_same_v<T, Target>) return {"name"};
  if (std::is_same_v<T, Gap>) return {"gap"};
  return {};
}

template <typename T>
std::string schema_of(const T& value, size_t depth);

template <Record T>
std::string properties_of(const T& record, size_t depth) {
  Strings properties;
  for_each_field(record, [&](const Marks& field, const auto& member) {
    properties.push_back(
        fmt::format("\n{:{}}\"{}\": {}", "", 2 * depth, field.key, schema_of(member, depth + 1)));
  });
  const Strings required = required_fields<T>();
  return fmt::format(R"("type": "object", {}"properties": {{{}}})",
                     required.empty() ? "" : fmt::format(R"("required": {}, )", to_json(required)),
                     join(properties, ","));
}

template <typename T>
std::string schema_of(const T& value, size_t depth) {
  if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, TestName> || std::is_same_v<T, Purpose>) {
    return R"({"type": "string"})";
  } else if constexpr (std::is_same_v<T, bool>) {
    return R"({"type": "boolean"})";
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_integral_v<T> ? R"({"type": "integer"})" : R"({"type": "number"})";
  } else if constexpr (NamedEnum<T>) {
    Strings names;
    for (std::string_view list = enumerator_list(value); !list.empty();) names.emplace_back(take_name(list));
    return fmt::format(R"({{"enum": {}}})", to_json(names));
  } else if constexpr (Record<T>) {
    return "{" + properties_of(value, depth) + "}";
  } else if constexpr (requires { value.or_empty(); }) {
    return fmt::format(R"({{"anyOf": [{{"$ref": "#/$defs/gap"}}, {}]}})", schema_of(value.or_empty(), depth));
  } else if constexpr (requires { value.has_value(); }) {
    return schema_of(typename T::value_type{}, depth);
  } else if constexpr (requires { typename T::mapped_type; }) {
    return fmt::format(R"({{"type": "object", "additionalProperties": {}}})",
                       schema_of(typename T::mapped_type{}, depth));
  } else {
    return fmt::format(R"({{"type": "array", "items": {}}})", schema_of(typename T::value_type{}, depth));
  }
}

void expect_schema_file(std::string_view name, std::string_view body) {
  const std::string path = fmt::format("schemas/{}.schema.json", name);
  const std::string schema = fmt::format(
      "{{\"$schema\": \"https://json-schema.org/draft/2020-12/schema\", \"title\": \"railcheck {}\",\n{}}}\n",
      name, body);
  if (own_variable("RAILCHECK_REGENERATE")) {
    ASSERT_TRUE(write_file(path, schema));
  }
  EXPECT_TRUE(read_file(path).value_or("") == schema)
      << path << " is stale: run model_test from the project's root with RAILCHECK_REGENERATE=1";
}

TEST(Schema, ReportIsCurrent) { expect_schema_file("report", properties_of(Report{}, 1)); }

TEST(Schema, SnapshotIsCurrent) {
  expect_schema_file("snapshot", fmt::format(R"("$defs": {{"gap": {}}},
"type": "object", "required": ["schema", "kind", "targets"], "properties": {{
  "schema": {{"type": "integer"}},
  "kind": {{"const": "snapshot"}},
  "version": {{"type": "string"}},
  "taken_at": {{"type": "string"}},
  "note": {{"type": "string"}},
  "targets": {}}})",
                                             schema_of(Gap{}, 1), schema_of(std::vector<Host>{}, 2)));
}

}  // namespace
}  // namespace railcheck
