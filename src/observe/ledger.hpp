#pragma once

#include <map>
#include <string>
#include <string_view>

#include "observe/figures.hpp"

namespace backstop::observe {

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

// Figures by route and target, with a bounded number of names whatever callers send.
class Ledger {
 public:
  static constexpr std::string_view no_name = "(none)";
  static constexpr std::string_view overflow_name = "(other)";
  static constexpr std::size_t max_routes = 256;
  static constexpr std::size_t max_cells = 1024;
  static constexpr std::size_t max_chosen_models = 64;

  void add(const RequestRecord& request, Duration uptime);
  Ledger& operator+=(const Ledger& other);

  const ByName<ByName<Figures>>& routes() const { return routes_; }
  ByName<Figures> targets() const;
  Figures total() const;
  const ByName<std::uint64_t>& rejections() const { return rejections_; }

 private:
  Figures& cell(ByName<Figures>& route, std::string_view target);
  Figures& cell(ByName<Figures>& route, const AttemptRecord& attempt);

  ByName<ByName<Figures>> routes_;
  ByName<std::uint64_t> rejections_;
  std::size_t cells_ = 0;
  std::size_t chosen_models_ = 0;
};

Figures sum_of(const ByName<Figures>& parts);

}  // namespace backstop::observe
