#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <string>
#include <string_view>

// The policy key `params`: sampling settings, in names that hold for every dialect.
namespace backstop {

enum class Param { temperature, top_p, top_k, seed, stop, reasoning };
inline constexpr std::array<std::string_view, 6> param_names{"temperature", "top_p", "top_k",
                                                             "seed",        "stop",  "reasoning"};

// A value for each setting, as JSON text; empty where there is none. `stop` is an array of strings.
// `reasoning` is a number of tokens, or one of "none", "minimal", "low", "medium", "high" and "max".
class ParamValues {
 public:
  const std::string& operator[](Param param) const { return values_[static_cast<std::size_t>(param)]; }
  std::string& operator[](Param param) { return values_[static_cast<std::size_t>(param)]; }
  bool operator==(const ParamValues&) const = default;

 private:
  std::array<std::string, param_names.size()> values_;
};

// A setting that is dropped is in neither `set` nor `defaults`.
struct Params {
  ParamValues defaults;                  // the key `default`: used unless the caller gives one
  ParamValues set;                       // used whatever the caller gives
  std::bitset<param_names.size()> drop;  // never sent

  bool drops(Param param) const { return drop[static_cast<std::size_t>(param)]; }
  bool operator==(const Params&) const = default;
};

}  // namespace backstop
