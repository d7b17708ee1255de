#include "backstop/core/json_splice.hpp"

#include <algorithm>
#include <span>

#include "backstop/core/json_writer.hpp"

namespace backstop::json {

// Copies untouched values whole, and descends only into those that hold an edit.
class Splice::Printer {
 public:
  Printer(const std::vector<Edit>& edits, std::string& out) : out_(out) {
    sorted_.reserve(edits.size());
    for (const Edit& edit : edits) sorted_.push_back(&edit);
    // By place in the document, then by the order of the calls.
    std::ranges::sort(sorted_, {}, [](const Edit* edit) { return std::pair(edit->value.node(), edit); });
  }

  // Picks the value to leave out, and gives its size.
  std::size_t borrow_from(Value root, Loan& loan) {
    constexpr std::size_t worth_a_loan = 8 * 1024;
    const std::size_t least = std::max(worth_a_loan, root.raw().size() / 2);
    for (Value value = root; value.raw().size() >= least;) {
      if (edits_in(value, value.node()->span).empty()) {
        borrowed_ = value;
        loan_ = &loan;
        return value.raw().size();
      }
      const auto large =
          std::ranges::find_if(value, [&](Value child) { return child.raw().size() >= least; });
      value = large == value.end() ? Value() : *large;
    }
    return 0;
  }

  void print(Value value) {
    if (const Edit* replacement = last_edit(value, Action::replace)) {
      out_ += replacement->json;
    } else if (value.node() == borrowed_.node()) {
      *loan_ = {out_.size(), value.raw()};
    } else if (edits_in(value, value.node()->span).empty()) {
      out_ += value.raw();
    } else {
      print_container(value);
    }
  }

 private:
  std::span<const Edit* const> edits_in(Value value, std::size_t nodes) const {
    const auto place = [](const Edit* edit) { return edit->value.node(); };
    return {std::ranges::lower_bound(sorted_, value.node(), {}, place),
            std::ranges::lower_bound(sorted_, value.node() + nodes, {}, place)};
  }

  const Edit* last_edit(Value value, Action action) const {
    const Edit* found = nullptr;
    for (const Edit* edit : edits_in(value, 1)) {
      if (edit->action == action) found = edit;
    }
    return found;
  }

  void print_container(Value container) {
    bool first = true;
    const auto separate = [&] {
      if (!std::exchange(first, false)) out_ += ',';
    };
    const auto print_added = [&](Action action) {
      for (const Edit* edit : edits_in(container, 1)) {
        if (edit->action != action) continue;
        separate();
        out_ += edit->json;
      }
    };
    out_ += container.raw().front();
    print_added(Action::prepend);
    const char* from = container.raw().data() + 1;
    for (const Value child : container) {
      if (last_edit(child, Action::erase) == nullptr) {
        separate();
        out_.append(from, child.raw().data());  // white space and the key
        print(child);
      }
      from = child.raw().data() + child.raw().size();
      from = std::min(std::find(from, &container.raw().back(), ',') + 1, &container.raw().back());
    }
    print_added(Action::append);
    out_ += container.raw().back();
  }

  std::vector<const Edit*> sorted_;
  std::string& out_;
  Value borrowed_;
  Loan* loan_ = nullptr;
};

void Splice::replace(Value value, std::string json) {
  if (value.exists()) edits_.push_back({value, Action::replace, std::move(json)});
}

void Splice::set(Value object, std::string_view key, std::string json) {
  if (!object.is_object()) return;
  bool found = false;
  // Every copy of a repeated key, since readers disagree on which one counts.
  for (const Value member : object) {
    if (member.key() != key) continue;
    found = true;
    if (member.raw() != json) replace(member, json);
  }
  if (!found) edits_.push_back({object, Action::append, std::move(json.insert(0, quote(key) + ':'))});
}

void Splice::erase(Value child) {
  if (child.exists()) edits_.push_back({child, Action::erase, {}});
}

void Splice::append(Value array, std::string json) {
  if (array.is_array()) edits_.push_back({array, Action::append, std::move(json)});
}

void Splice::prepend(Value array, std::string json) {
  if (array.is_array()) edits_.push_back({array, Action::prepend, std::move(json)});
}

void Splice::write(Value root, std::string& out, Loan* loan) const {
  if (!root.exists()) return;
  Printer printer(edits_, out);
  std::size_t size =
      out.size() + root.raw().size() - (loan != nullptr ? printer.borrow_from(root, *loan) : 0);
  for (const Edit& edit : edits_) size += edit.json.size() + 1;
  make_room(out, size);
  printer.print(root);
}

std::string Splice::apply(Value root) const {
  std::string out;
  write(root, out);
  return out;
}

}  // namespace backstop::json
