#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace railcheck {

using Strings = std::vector<std::string>;

// Looked up by string_view without a copy.
template <typename T>
using NameMap = std::map<std::string, T, std::less<>>;

template <typename T>
const T* lookup(const NameMap<T>& map, std::string_view name) {
  const auto found = map.find(name);
  return found == map.end() ? nullptr : &found->second;
}

template <typename Range, typename Value>
bool has(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

// The first element that matches, or null.
template <typename Range, typename Predicate>
auto* find_where(Range& range, const Predicate& matches) {
  const auto found = std::find_if(std::begin(range), std::end(range), matches);
  return found == std::end(range) ? nullptr : &*found;
}

template <typename Range, typename Predicate>
bool any_of(const Range& range, const Predicate& matches) {
  return std::any_of(std::begin(range), std::end(range), matches);
}

template <typename T, typename Value>
void add_unique(std::vector<T>& values, const Value& value) {
  if (!has(values, value)) values.emplace_back(value);
}

template <typename T>
void append(std::vector<T>& values, std::vector<T> more) {
  values.insert(values.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

}  // namespace railcheck
