// Running a controller with the rights that the Helm chart gives it, and no others.

#include <fmt/format.h>

#include "kube/yaml/documents.hpp"
#include "lab/lab.hpp"

namespace gpufleet::lab {
namespace {

constexpr const char* chart_account = "gpufleet";
constexpr const char* chart_user = "system:serviceaccount:gpu-operator:gpufleet";

/// Asks whether the controller's account has the first permission of a role.
Json review_of(const Json& role) {
  const Json& rule = role.at("rules").at(0);
  const std::string resource = rule.at("resources").at(0);
  const auto slash = resource.find('/');
  Json attributes{{"group", rule.at("apiGroups").at(0)},
                  {"resource", resource.substr(0, slash)},
                  {"verb", rule.at("verbs").at(0)},
                  {"namespace", text_at(role, {"metadata", "namespace"})}};
  if (slash != std::string::npos) attributes["subresource"] = resource.substr(slash + 1);
  if (rule.contains("resourceNames")) attributes["name"] = rule["resourceNames"].at(0);
  return {{"apiVersion", "authorization.k8s.io/v1"},
          {"kind", "SubjectAccessReview"},
          {"spec", {{"user", chart_user}, {"resourceAttributes", attributes}}}};
}

void apply_chart_rbac(Lab& lab, const LabOptions& options) {
  const Outcome rendered = lab.run_as_admin(
      {"helm", "template", "gpufleet", chart_dir(), "-n", operator_namespace,
       fmt::format("--set=operands.enabled={},controller.annotatePods={}", options.operands, options.annotate_pods)});
  if (rendered.exit_code != 0) throw Failure("helm template failed: " + rendered.err);
  const auto documents = kube::parse_documents(rendered.out, "helm template");
  if (!documents) throw Failure(documents.error().message());

  std::vector<Json> roles;
  NameSet bound;
  for (const auto& document : *documents) {
    const std::string kind = text_at(document.value, {"kind"});
    if (kind != "ServiceAccount" && kind.find("Role") == std::string::npos) continue;
    const Json stored = lab.api.apply(document.value);
    if (kind.ends_with("Role")) roles.push_back(stored);
    if (kind.ends_with("Binding")) bound.insert(text_at(stored, {"roleRef", "name"}));
  }
  // The authorizer reads from a cache, and an early refusal would look like a missing right.
  for (const Json& role : roles) {
    if (!bound.contains(text_at(role, {"metadata", "name"}))) continue;
    wait_until("the chart's roles to take effect", [&] {
      return flag_at(lab.api.create(review_of(role)), {"status", "allowed"});
    });
  }
}

}  // namespace

std::filesystem::path Lab::chart_kubeconfig() {
  if (chart_kubeconfig_.empty()) {
    if (!api.exists(kinds::service_accounts, chart_account)) apply_chart_rbac(*this, options_);
    chart_kubeconfig_ = plane.write_kubeconfig(chart_account, token_for(chart_account));
  }
  return chart_kubeconfig_;
}

NameSet Lab::refused_to_chart_account() const {
  NameSet refused;
  for (const Served& request : plane.audit().since()) {
    if (request.user == chart_user && request.status == 403) refused.insert(request.verb + " " + request.uri);
  }
  return refused;
}

}  // namespace gpufleet::lab
