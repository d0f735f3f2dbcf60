#include "tests/node/guest.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <sstream>

#include "base/text.hpp"
#include "kube/auth/base64.hpp"
#include "lab/keys.hpp"

namespace gpufleet::node {
namespace {

/// QEMU's monitor and its guest agent both speak JSON, a line at a time.
class JsonSocket {
 public:
  explicit JsonSocket(const std::filesystem::path& file) : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    file.string().copy(address.sun_path, sizeof(address.sun_path) - 1);
    const timeval limit{.tv_sec = 15};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      throw lab::Failure("cannot connect to " + file.string());
    }
  }

  Json call(const std::string& command, const Json& arguments = Json::object()) {
    const std::string id = lab::random_token();
    const std::string request = to_text({{"execute", command}, {"arguments", arguments}, {"id", id}}) + "\n";
    send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
    // Greetings, events and answers to an earlier connection may come first.
    Json answer;
    while (text_at(answer, {"id"}) != id) answer = Json::parse(read_line(), nullptr, false);
    if (answer.contains("error")) throw lab::Failure(command + ": " + text_at(answer, {"error", "desc"}));
    return answer.at("return");
  }

 private:
  std::string read_line() {
    while (unread_.find('\n') == std::string::npos) {
      std::array<char, 4096> bytes{};
      const auto count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (count <= 0) throw lab::Failure("the guest does not answer");
      unread_.append(bytes.data(), count);
    }
    std::string line = unread_.substr(0, unread_.find('\n') + 1);
    unread_.erase(0, line.size());
    return line;
  }

  Descriptor socket_;
  std::string unread_;
};

lab::Launch qemu_launch(const std::filesystem::path& prepared, const std::filesystem::path& dir, int port) {
  lab::Launch launch{.argv = {"qemu-system-x86_64", "-nodefaults"}, .output = dir / "qemu.log", .working_dir = dir};
  const std::vector<std::pair<const char*, std::string>> options{
      {"-accel", "tcg,thread=multi"},
      {"-cpu", "Westmere"},
      {"-smp", "2"},
      {"-m", "3G"},
      {"-display", "none"},
      {"-kernel", std::filesystem::absolute(prepared / "vmlinuz")},
      {"-append", "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off printk.devkmsg=on"},
      {"-drive",
       "if=none,id=disk,format=raw,snapshot=on,file=" + std::filesystem::absolute(prepared / "disk").string()},
      {"-device", "nvme,serial=root,drive=disk"},
      {"-netdev", fmt::format("user,id=net,restrict=on,ipv6=off,guestfwd=tcp:{}:443-cmd:socat STDIO TCP4:127.0.0.1:{}",
                              api_server_address, port)},
      {"-device", "virtio-net,netdev=net,romfile="},
      {"-device", "virtio-serial"},
      {"-chardev", "socket,id=agent,path=agent,server=on,wait=off"},
      {"-device", "virtserialport,chardev=agent"},
      {"-serial", "file:console.log"},
      {"-qmp", "unix:monitor,server=on,wait=off"}};
  for (const auto& [name, value] : options) launch.argv.insert(launch.argv.end(), {name, value});
  return launch;
}

}  // namespace

Guest::Guest(const std::filesystem::path& prepared, int api_server_port)
    : qemu_(qemu_launch(prepared, dir_.path(), api_server_port)) {
  wait_for_new_boot();
}

void Guest::wait_for_new_boot() {
  const std::string before = boot_id_;
  lab::wait_until(
      "the guest to boot",
      [&] {
        if (!qemu_.running()) throw std::runtime_error("QEMU has ended: " + qemu_.log());
        boot_id_ = run("cat /proc/sys/kernel/random/boot_id");
        return boot_id_ != before;
      },
      guest_patience);
}

std::string Guest::run_program(const lab::Arguments& argv) {
  JsonSocket agent(dir_.path() / "agent");
  const lab::Arguments rest(argv.begin() + 1, argv.end());
  const Json started = agent.call("guest-exec", {{"path", argv.front()}, {"arg", rest}, {"capture-output", true}});
  Json ended;
  while (!flag_at(ended, {"exited"})) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    ended = agent.call("guest-exec-status", started);
  }
  const auto output = [&](const char* stream) { return kube::from_base64(text_at(ended, {stream})).value_or(""); };
  if (number_at(ended, {"exitcode"}, -1) != 0) {
    throw lab::Failure(fmt::format("`{}` failed: {}", argv.at(2), output("err-data")));
  }
  return output("out-data");
}

std::string Guest::run(const std::string& command) {
  return run_program({"/bin/sh", "-c", command});
}

void Guest::write_file(const std::string& path, const std::string& content) {
  run_program({"/bin/sh", "-c", R"(printf %s "$1" >"$0" && sync)", path, content});
}

void Guest::reboot() {
  JsonSocket(dir_.path() / "agent").call("guest-exec", {{"path", "/sbin/reboot"}});
  wait_for_new_boot();
}

void Guest::cut_power() {
  JsonSocket monitor(dir_.path() / "monitor");
  monitor.call("qmp_capabilities");
  monitor.call("system_reset");
  wait_for_new_boot();
}

std::vector<std::string> Guest::journal() const {
  constexpr std::string_view mark = "] gpu: ";
  std::vector<std::string> entries;
  std::istringstream console(lab::read_file(dir_.path() / "console.log"));
  for (std::string line; std::getline(console, line) && !console.eof();) {
    const auto start = line.find(mark);
    if (start != std::string::npos) entries.emplace_back(trim(std::string_view(line).substr(start + mark.size())));
  }
  return entries;
}

}  // namespace gpufleet::node
