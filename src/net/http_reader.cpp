#include "net/http_reader.hpp"

#include <fmt/format.h>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <cstring>

#include "backstop/core/text.hpp"
#include "net/inflater.hpp"

namespace backstop::net {

namespace http = boost::beast::http;

namespace {

// A client that has been through a proxy may name the whole URL. Its host says nothing about where a call
// goes.
std::string_view without_origin(std::string_view target) {
  constexpr std::string_view scheme = "http://";
  if (!target.starts_with(scheme)) return target;
  const std::size_t path = target.find_first_of("/?", scheme.size());
  return path == std::string_view::npos ? "/" : target.substr(path);
}

}  // namespace

template <bool is_request>
class HttpReader::Parser final : public http::basic_parser<is_request> {
 public:
  explicit Parser(HttpReader& reader) : reader_(reader) {
    this->header_limit(static_cast<std::uint32_t>(reader.header_limit_));
    this->body_limit(boost::none);
  }

 private:
  using Text = boost::beast::string_view;
  using Code = boost::beast::error_code;

  void on_request_impl(http::verb, Text method, Text target, int version, Code&) override {
    reader_.message_->method = std::string_view(method);
    reader_.message_->target = without_origin(target);
    reader_.head_.http11 = version >= 11;
  }
  void on_response_impl(int status, Text, int, Code&) override { reader_.head_.status = status; }
  void on_field_impl(http::field, Text name, Text value, Code&) override {
    // A trailer comes after the head has been judged, so it must not add to it.
    if (!reader_.head_done_) reader_.message_->headers.add(name, value);
  }
  void on_header_impl(Code&) override {
    reader_.head_.keep_alive = this->keep_alive();
    if (const auto length = this->content_length()) reader_.head_.content_length = *length;
  }
  std::size_t on_body_impl(Text body, Code&) override {
    reader_.body_ = body;
    return body.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, Code& code) override {
    return on_body_impl(body, code);
  }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}

  HttpReader& reader_;
};

struct HttpReader::Parsers {
  std::optional<Parser<true>> request;
  std::optional<Parser<false>> response;
  std::unique_ptr<Inflater> inflater;

  bool done() const { return request ? request->is_done() : response->is_done(); }

  boost::beast::error_code put(std::string_view& input) {
    boost::beast::error_code code;
    const boost::asio::const_buffer bytes(input.data(), input.size());
    input.remove_prefix(request ? request->put(bytes, code) : response->put(bytes, code));
    return code;
  }
};

HttpReader::HttpReader() : parsers_(std::make_unique<Parsers>()) {}
HttpReader::~HttpReader() = default;

void HttpReader::reset(Kind kind, Request& message, std::size_t header_limit) {
  message_ = &message;
  message.method.clear();
  message.target.clear();
  message.headers.clear();
  header_limit_ = header_limit;
  searched_ = 0;
  head_done_ = false;
  head_ = {};
  parsers_->inflater.reset();
  if (kind == Kind::request) {
    parsers_->request.emplace(*this);
  } else {
    parsers_->response.emplace(*this).skip(kind == Kind::response_without_body);
  }
}

HttpReader::Event HttpReader::next(std::string_view& input) {
  return head_done_ ? read_body(input) : read_head(input);
}

HttpReader::Event HttpReader::read_head(std::string_view& input) {
  while (input.starts_with("\r\n")) {
    input.remove_prefix(2);
    searched_ = 0;
  }
  // The parser gets a head only when it is whole; bare line feeds count as an end so that it can refuse them.
  std::size_t end = input.find('\n', searched_);
  for (; end != std::string_view::npos; end = input.find('\n', end + 1)) {
    if (input.substr(0, end).ends_with("\n\r") || input.substr(0, end).ends_with('\n')) break;
  }
  searched_ = input.size();
  if (std::min(end, input.size()) >= header_limit_) {
    std::ignore = parsers_->put(input);  // for the path, which says in which dialect to refuse
    return fail(431, fmt::format("The headers are larger than the limit of {} bytes.", header_limit_));
  }
  if (input.starts_with("\x16\x03"))
    return fail(400, "This port speaks plain HTTP: use http://, not https://.");
  if (end == std::string_view::npos) return Event::need_more;
  // Beast joins a folded line to the one before; a proxy in front may have read it as a header of its own.
  const std::string_view lines = input.substr(0, end);
  for (std::size_t at = lines.find('\n'); parsers_->request && at != std::string_view::npos;
       at = lines.find('\n', at + 1)) {
    if (input[at + 1] == ' ' || input[at + 1] == '\t') return fail(400, "A header is folded over two lines.");
  }
  if (const auto code = parsers_->put(input)) {
    return fail(400, fmt::format("The HTTP head is malformed: {}.", code.message()));
  }
  head_done_ = true;
  return check_head();
}

HttpReader::Event HttpReader::check_head() {
  int hosts = 0;
  for (std::size_t i = 0; i < message_->headers.size(); ++i) {
    const auto [name, value] = message_->headers[i];
    if (name == "host" && ++hosts > 1) return fail(400, "There is more than one Host header.");
    // Beast reads any other transfer coding as "no body", which would leave the body to pass for a request.
    if (name == "transfer-encoding" && !(equals_ignoring_case(value, "chunked") && head_.http11)) {
      return fail(400, "The only Transfer-Encoding accepted is chunked, in HTTP/1.1.");
    }
    if (name != "content-encoding" || value.empty() || parsers_->done()) continue;
    const std::string coding = to_lower(value);
    if ((coding == "gzip" || coding == "x-gzip" || coding == "deflate") && !parsers_->inflater) {
      parsers_->inflater = std::make_unique<Inflater>();
    } else if (coding != "identity") {
      return fail(415, "The only Content-Encodings accepted are gzip and deflate.");
    }
  }
  return Event::head;
}

HttpReader::Event HttpReader::read_body(std::string_view& input) {
  Inflater* inflater = parsers_->inflater.get();
  while (true) {
    if (inflater != nullptr) {
      const auto piece = inflater->next();
      if (!piece) return fail(400, "The compressed body is corrupt.");
      body_ = *piece;
      if (!body_.empty()) return Event::body;
    }
    if (parsers_->done()) {
      return inflater == nullptr || inflater->finished() ? Event::done
                                                         : fail(400, "The compressed body is cut off.");
    }
    if (input.empty()) return Event::need_more;
    body_ = {};
    const auto code = parsers_->put(input);
    if (code == http::error::need_more) {
      return input.size() < header_limit_ ? Event::need_more : fail(400, "A chunk header is too long.");
    }
    if (code) return fail(400, fmt::format("The HTTP body is malformed: {}.", code.message()));
    if (inflater != nullptr) {
      inflater->feed(body_);
    } else if (!body_.empty()) {
      return Event::body;
    }
  }
}

bool HttpReader::ends_at_close() const {
  return head_done_ && parsers_->response && parsers_->response->need_eof() &&
         (!parsers_->inflater || parsers_->inflater->finished());
}

HttpReader::Event HttpReader::fail(int status, std::string reason) {
  fault_ = {status, std::move(reason)};
  return Event::error;
}

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(static_cast<unsigned>(status));
  return known == http::status::unknown ? "Unknown" : std::string_view(http::obsolete_reason(known));
}

}  // namespace backstop::net
