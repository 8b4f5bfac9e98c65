#pragma once

#include <functional>
#include <string>

#include "base/reflect.h"
#include "base/secrets.h"
#include "model/fact.h"

namespace railcheck {

using StringVisitor = std::function<void(std::string_view key, std::string& text)>;

// Every string of a record, with the name of the field or map entry that holds it.
template <typename T>
void visit_strings(T& value, std::string_view key, const StringVisitor& visit) {
  if constexpr (std::is_same_v<T, std::string>) {
    visit(key, value);
  } else if constexpr (Record<T>) {
    for_each_field(value, [&](std::string_view name, auto& member) { visit_strings(member, name, visit); });
  } else if constexpr (requires { value.known(); }) {
    if (value.known()) {
      visit_strings(*value, key, visit);
    } else {
      Gap gap = value.gap();
      visit("reason", gap.reason);
      value = std::move(gap);
    }
  } else if constexpr (requires { value.has_value(); }) {
    if (value) visit_strings(*value, key, visit);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto& [name, element] : value) visit_strings(element, name, visit);
  } else if constexpr (requires { value.begin(); }) {
    for (auto& element : value) visit_strings(element, key, visit);
  }
}

// Filters every string of a host, a report or a parsed log.
template <typename T>
void hide_secrets(T& record) {
  constexpr size_t kShortest = 6;  // pw=abc
  visit_strings(record, "", [](std::string_view /*key*/, std::string& text) {
    if (text.size() >= kShortest) text = without_secrets(text);
  });
}

}  // namespace railcheck
