#pragma once

#include <map>

#include "schema/cleaning/shape.hpp"

namespace backstop::schema {

// The one walker behind every profile: from the graph's nodes to shapes.
class Reducer {
 public:
  Reducer(const Graph& graph, const Validator& validator, const Abilities& abilities, Use use, Effort effort);
  std::optional<Form> run() &&;

 private:
  // All that one value must satisfy.
  struct Demand {
    Nodes roots;
    Nodes parts;                     // the roots' conjuncts
    std::size_t described = 0;       // the first parts belong to an enclosing union, which describes them
    std::vector<const Rule*> split;  // the unions of which one branch is among the parts
    // Schemas that apply only sometimes, from a branch further up. The properties that they name are offered.
    Nodes refinements;

    bool is_split(const Rule& rule) const;
    bool constrains(const Node& part) const;
  };
  struct PropertyList;

  Slot slot_for(const Nodes& roots, std::string_view step, const Nodes& refinements = {});
  Slot slot_for(const Demand& demand);
  Slot any_of(std::vector<Slot> slots);
  void fill(Shape& shape, const Demand& demand);
  void fill_types(Shape& shape, const Demand& demand, Types set);
  void fill_union(Shape& shape, const Demand& demand, const Rule& branches);
  void fill_typed(Shape& shape, const Demand& demand, types::Named type);
  void fill_free(Shape& shape, const Nodes& roots, std::string_view why, std::string_view joiner = " and ");
  void fill_untyped(Shape& shape, const Demand& demand);
  Shape& add_scalar(Types type);
  Slot absence_mark();
  void avoid_union(Shape& choice, const Nodes& roots, std::string_view joiner);
  void fill_enumeration(Shape& shape, const Demand& demand);
  void fill_array(Shape& shape, const Demand& demand);
  void fill_object(Shape& shape, const Demand& demand);
  PropertyList list_properties(const Demand& demand);
  void add_member(Shape& shape, const Demand& demand, const PropertyList& list, std::string_view name);

  Nodes with_branches(Nodes nodes, const Demand& demand);
  Nodes worth_offering(const Nodes& refinements, const Nodes& parts);

  Types types_of(const Demand& demand);
  bool accepts_null(const Nodes& roots);
  void annotate(Annotations& annotations, const Node& node);
  void tell(Shape& shape, const Rule& rule, std::size_t length = 600);
  void note(std::string_view change);
  bool spend(std::size_t bytes) {
    constexpr std::size_t work_per_byte = 40;
    count_work(work_per_byte * bytes);
    return (size_ += bytes) <= size_limit_;
  }

  const Graph& graph_;
  const Abilities& abilities_;
  Use use_;
  Effort effort_;
  Run run_;
  Form form_;
  Shape* absence_mark_ = nullptr;

  struct Known {
    Shape* shape = nullptr;
    std::size_t open = 0;  // how often it is being filled, further up
  };
  std::map<std::vector<const void*>, Known> known_;
  std::string path_ = "$";
  std::size_t depth_ = 0;
  std::size_t size_ = 0;  // roughly the bytes of the output, and a bound on the work
  std::size_t size_limit_;
  std::size_t optional_ = 0;
  std::size_t unions_ = 0;
  std::size_t enum_values_ = 0;
};

}  // namespace backstop::schema
