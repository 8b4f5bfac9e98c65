#pragma once

// Include this, rather than base/codec.h, to read or write anything that holds a Fact.

#include "base/codec.h"
#include "base/repeated_values.h"
#include "model/counter_values.h"
#include "model/fact.h"

namespace railcheck {

template <>
struct Codec<CounterValues> {
  static void write(JsonWriter& out, const CounterValues& values) { write_members(out, values); }
  static bool read(JsonView in, CounterValues& values, Decoder& decoder) {
    if (!in.is_object()) return decoder.expected("an object");
    JsonCursor members(in);
    std::vector<CounterValues::value_type> counts(members.left());
    for (auto& [name, count] : counts) {
      const auto [key, value] = members.next_member();
      name = key;
      if (!Codec<uint64_t>::read(value, count, decoder)) return decoder.inside(key);
    }
    values = CounterValues(std::move(counts));
    return true;
  }
};

// A known fact is its bare value; any other is {"gap": "denied", "reason": "..."}.
template <typename T>
struct Codec<Fact<T>> {
  static bool omit(const Fact<T>& fact) { return fact.never_sought(); }
  static void write(JsonWriter& out, const Fact<T>& fact) {
    if (fact.known()) {
      write_json(out, *fact);
    } else {
      write_json(out, fact.gap());
    }
  }
  static bool read(JsonView in, Fact<T>& fact, Decoder& decoder) {
    if (in["gap"].string()) {
      Gap gap;
      const bool good = Codec<Gap>::read(in, gap, decoder);
      fact = std::move(gap);
      return good;
    }
    if constexpr (kSharedBetweenHosts<T>) {
      if (decoder.repeated != nullptr) return read_shared(in, fact, decoder);
    }
    fact = T{};
    return Codec<T>::read(in, *fact, decoder);
  }

  static bool read_shared(JsonView in, Fact<T>& fact, Decoder& decoder) {
    const std::shared_ptr<const void> value = decoder.repeated->decode_once(in, typeid(T), [&] {
      auto fresh = std::make_shared<T>();
      return std::shared_ptr<const void>(Codec<T>::read(in, *fresh, decoder) ? fresh : nullptr);
    });
    if (value) fact = Fact<T>(std::static_pointer_cast<const T>(value));
    return value != nullptr;
  }
};

}  // namespace railcheck
