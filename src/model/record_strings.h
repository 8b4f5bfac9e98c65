#pragma once

#include <functional>
#include <string>

#include "base/secrets.h"
#include "model/fact.h"

namespace railcheck {

// Calls visit(marks, value) for a value and then for everything inside it. An entry of a map has its own key
// and the marks of the map.
template <typename T, typename Visit>
void visit_nested(T& value, const Marks& marks, const Visit& visit) {
  visit(marks, value);
  if constexpr (Record<T>) {
    for_each_field(value, [&](const Marks& field, auto& member) { visit_nested(member, field, visit); });
  } else if constexpr (requires { value.known(); }) {
    if (value.known()) {
      visit_nested(*value, marks, visit);
    } else {
      Gap gap = value.gap();
      visit_nested(gap, marks, visit);
      value = std::move(gap);
    }
  } else if constexpr (requires { value.has_value(); }) {
    if (value) visit_nested(*value, marks, visit);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto& [key, element] : value) visit_nested(element, json_key(key) | marks, visit);
  } else if constexpr (!std::is_same_v<T, std::string> && requires { value.begin(); }) {
    for (auto& element : value) visit_nested(element, marks, visit);
  }
}

template <typename T>
void visit_strings(T& record, const std::function<void(const Marks& marks, std::string& text)>& visit) {
  visit_nested(record, {}, [&]<typename Value>(const Marks& marks, Value& value) {
    if constexpr (std::is_same_v<Value, std::string>) visit(marks, value);
  });
}

// Filters every string of a host, a report or a parsed log.
template <typename T>
void hide_secrets(T& record) {
  constexpr size_t kShortest = 6;  // pw=abc
  visit_strings(record, [](const Marks& /*marks*/, std::string& text) {
    if (text.size() >= kShortest) text = without_secrets(text);
  });
}

}  // namespace railcheck
