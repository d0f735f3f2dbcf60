#include "lab/controller.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <sstream>

#include "lab/api.hpp"
#include "lab/scratch.hpp"

namespace gpufleet::lab {
namespace {

Launch controller_launch(const ControllerSpec& spec, const std::filesystem::path& log_file, int metrics_port,
                         int health_port) {
  Launch launch{.argv = spec.command, .environment = spec.environment, .output = log_file};
  launch.environment.try_emplace("OPERATOR_NAMESPACE", operator_namespace);
  launch.argv.push_back("--kubeconfig=" + spec.kubeconfig.string());
  launch.argv.push_back(fmt::format("--metrics-bind-address=127.0.0.1:{}", metrics_port));
  launch.argv.push_back(fmt::format("--health-probe-bind-address=127.0.0.1:{}", health_port));
  launch.argv.insert(launch.argv.end(), spec.flags.begin(), spec.flags.end());
  return launch;
}

std::size_t append_to_body(char* data, std::size_t size, std::size_t count, void* body) {
  static_cast<std::string*>(body)->append(data, size * count);
  return size * count;
}

bool series_has_label(const std::string& series, const std::string& key, const std::string& value) {
  return series.find(fmt::format(R"({{{}="{}")", key, value)) != std::string::npos ||
         series.find(fmt::format(R"(,{}="{}")", key, value)) != std::string::npos;
}

}  // namespace

HttpAnswer http_get(int port, const std::string& path) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  HttpAnswer answer;
  curl_easy_setopt(curl.get(), CURLOPT_URL, fmt::format("http://127.0.0.1:{}{}", port, path).c_str());
  curl_easy_setopt(curl.get(), CURLOPT_NOPROXY, "*");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, 15L);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, append_to_body);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &answer.body);
  long status = 0;
  if (curl_easy_perform(curl.get()) == CURLE_OK) curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  answer.status = static_cast<int>(status);
  return answer;
}

Controller::Controller(const ControllerSpec& spec, const std::filesystem::path& log_file)
    : Controller(spec, log_file, reserve_port(), reserve_port()) {}

Controller::Controller(const ControllerSpec& spec, const std::filesystem::path& log_file, int metrics_port,
                       int health_port)
    : Process(controller_launch(spec, log_file, metrics_port, health_port)),
      metrics_port_(metrics_port),
      health_port_(health_port) {}

std::optional<double> Controller::metric(const std::string& name, const StringMap& labels) const {
  std::optional<double> sum;
  std::istringstream page(metrics());
  for (std::string line; std::getline(page, line);) {
    if (line.substr(0, line.find_first_of("{ ")) != name) continue;
    const auto present = [&line](const auto& label) { return series_has_label(line, label.first, label.second); };
    if (std::all_of(labels.begin(), labels.end(), present))
      sum = sum.value_or(0) + std::stod(line.substr(line.rfind(' ')));
  }
  return sum;
}

std::vector<std::string> Controller::internal_errors() const {
  std::vector<std::string> found;
  std::istringstream lines(log());
  for (std::string line; std::getline(lines, line);) {
    if (line.find("internal error") != std::string::npos) found.push_back(line);
  }
  return found;
}

}  // namespace gpufleet::lab
