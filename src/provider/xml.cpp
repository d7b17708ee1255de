#include "provider/xml.hpp"

#include <algorithm>
#include <boost/property_tree/xml_parser.hpp>
#include <sstream>

namespace backstop::provider {

std::string xml_text(std::string_view document, const std::string& path) {
  namespace tree = boost::property_tree;
  // The parser recurses without a limit, and STS sends a few dozen tags.
  constexpr std::ptrdiff_t most_tags = 200;
  if (std::ranges::count(document, '<') > most_tags) return {};
  std::istringstream stream{std::string(document)};
  tree::ptree root;
  try {
    tree::read_xml(stream, root, tree::xml_parser::trim_whitespace);
  } catch (const tree::xml_parser_error&) {
    return {};
  }
  return root.get(path, "");
}

}  // namespace backstop::provider
