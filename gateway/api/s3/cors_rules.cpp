#include "gateway/api/s3/cors_rules.h"

#include <algorithm>

#include "gateway/api/xml_fields.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxCorsRules = 100;
constexpr size_t kMaxIdBytes = 255;
constexpr size_t kMaxRequestedHeaders = 500;  // As many as a request may have.
constexpr std::string_view kMethods[] = {"GET", "PUT", "HEAD", "POST", "DELETE"};

// It may go into a header.
std::string pattern_in(pugi::xml_node element, ptrdiff_t most_wildcards) {
  std::string text = text_of(element);
  const std::string subject = std::string(name_of(element)) + " \"" + text + '"';
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; })) {
    throw Error(Code::invalid_request, subject + " can not have control characters.");
  }
  if (std::ranges::count(text, '*') <= most_wildcards) return text;
  throw Error(Code::invalid_request,
              subject + (most_wildcards == 0 ? " can not have a wildcard." : " can not have more than one wildcard."));
}

CorsRule parse_cors_rule(pugi::xml_node element) {
  const XmlFields fields(element, {"ID", "MaxAgeSeconds"},
                         {"AllowedOrigin", "AllowedMethod", "AllowedHeader", "ExposeHeader"});
  CorsRule rule;
  rule.id = fields.text("ID");
  if (rule.id.value_or("").size() > kMaxIdBytes) throw malformed_xml("an ID is at most 255 bytes");
  rule.max_age_s = fields.integer("MaxAgeSeconds");
  if (rule.max_age_s > uint64_t{INT32_MAX}) throw malformed_xml("MaxAgeSeconds must be from 0 to 2147483647");
  for (const pugi::xml_node node : fields.all("AllowedOrigin")) rule.origins.push_back(pattern_in(node, 1));
  for (const pugi::xml_node node : fields.all("AllowedHeader")) rule.headers.push_back(pattern_in(node, 1));
  for (const pugi::xml_node node : fields.all("ExposeHeader")) rule.exposed_headers.push_back(pattern_in(node, 0));
  for (const pugi::xml_node node : fields.all("AllowedMethod")) {
    const std::string& method = rule.methods.emplace_back(text_of(node));
    if (std::ranges::count(kMethods, method) == 0) {
      throw Error(Code::invalid_request,
                  "Found unsupported HTTP method in CORS config. Unsupported method is " + method);
    }
  }
  if (rule.origins.empty() || rule.methods.empty()) {
    throw malformed_xml("each CORSRule needs an AllowedOrigin and an AllowedMethod");
  }
  return rule;
}

bool matches(std::string_view pattern, std::string_view text) {
  const size_t star = pattern.find('*');
  if (star == pattern.npos) return text == pattern;
  return text.size() + 1 >= pattern.size() && text.starts_with(pattern.substr(0, star)) &&
         text.ends_with(pattern.substr(star + 1));
}

bool allows_headers(const CorsRule& rule, const std::vector<std::string_view>& requested) {
  std::vector<std::string> patterns;
  patterns.reserve(rule.headers.size());
  for (const std::string& pattern : rule.headers) patterns.push_back(platform::lower_case(pattern));
  return std::ranges::all_of(requested, [&patterns](std::string_view name) {
    return std::ranges::any_of(patterns, [name](const std::string& pattern) { return matches(pattern, name); });
  });
}

template <class Text>
void add_list(Fields& headers, const char* name, const std::vector<Text>& items) {
  std::string list;
  for (const Text& item : items) list.append(list.empty() ? "" : ", ").append(item);
  if (!list.empty()) headers.emplace_back(name, std::move(list));
}

}  // namespace

std::vector<CorsRule> parse_cors_rules(const std::string& xml) {
  const XmlRequest request(xml, "CORSConfiguration");
  std::vector<CorsRule> rules;
  const XmlFields configuration(request.root(), {}, {"CORSRule"});
  for (const pugi::xml_node element : configuration.all("CORSRule")) rules.push_back(parse_cors_rule(element));
  if (rules.empty() || rules.size() > kMaxCorsRules) throw malformed_xml("it must have from 1 to 100 rules");
  return rules;
}

std::string render_cors_rules(const std::vector<CorsRule>& rules) {
  XmlReply reply("CORSConfiguration");
  for (const CorsRule& rule : rules) {
    XmlElement element = reply.add("CORSRule");
    if (rule.id) element.add("ID", *rule.id);
    for (const std::string& origin : rule.origins) element.add("AllowedOrigin", origin);
    for (const std::string& method : rule.methods) element.add("AllowedMethod", method);
    if (rule.max_age_s) element.add_number("MaxAgeSeconds", *rule.max_age_s);
    for (const std::string& header : rule.exposed_headers) element.add("ExposeHeader", header);
    for (const std::string& header : rule.headers) element.add("AllowedHeader", header);
  }
  return reply.response().body;
}

Fields cors_headers(const std::vector<CorsRule>& rules, const CorsRequest& request) {
  const std::string names = platform::lower_case(request.headers);
  const std::vector<std::string_view> requested = platform::split_list(names, ',');
  if (requested.size() > kMaxRequestedHeaders) return {};
  for (const CorsRule& rule : rules) {
    const auto origin =
        std::ranges::find_if(rule.origins, [&](const auto& one) { return matches(one, request.origin); });
    if (origin == rule.origins.end() || std::ranges::count(rule.methods, request.method) == 0) continue;
    if (!allows_headers(rule, requested)) continue;

    Fields headers;
    headers.emplace_back("Access-Control-Allow-Origin", *origin == "*" ? "*" : request.origin);
    add_list(headers, "Access-Control-Allow-Methods", rule.methods);
    add_list(headers, "Access-Control-Allow-Headers", requested);
    add_list(headers, "Access-Control-Expose-Headers", rule.exposed_headers);
    if (rule.max_age_s) headers.emplace_back("Access-Control-Max-Age", std::to_string(*rule.max_age_s));
    if (*origin != "*") headers.emplace_back("Access-Control-Allow-Credentials", "true");
    return headers;
  }
  return {};
}

}  // namespace crowfly::gateway::api
