#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace assay {

/// An HTTP server on a free loopback port, which answers one request a connection.
class FileServer {
 public:
  struct Request {
    std::string path;
    std::size_t range_start = 0;
    std::string text;
  };

  /// Returns the bytes to send.
  using Handler = std::function<std::string(const Request&)>;

  explicit FileServer(Handler handler) : handler_(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 ||
        getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("cannot listen on the loopback interface");
    }
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }

  ~FileServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& url() const { return url_; }

  std::vector<Request> requests(std::string_view path_ending = "") {
    const std::lock_guard lock(mutex_);
    std::vector<Request> matching = requests_;
    std::erase_if(matching, [&](const Request& request) { return !request.path.ends_with(path_ending); });
    return matching;
  }

  static std::string reply(int status, std::string_view headers = "", std::string_view body = "") {
    return fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                       body.size(), headers, body);
  }

  /// The whole file, or the range asked for.
  static std::string file(const Request& request, std::string_view bytes, const std::string& headers = "") {
    const std::size_t start = request.range_start;
    if (start == 0) return reply(200, headers, bytes);
    if (start >= bytes.size()) return reply(416);
    return reply(
        206,
        fmt::format("{}Content-Range: bytes {}-{}/{}\r\n", headers, start, bytes.size() - 1, bytes.size()),
        bytes.substr(start));
  }

 private:
  static Request receive(int connection) {
    Request request;
    for (char byte = 0; !request.text.ends_with("\r\n\r\n") && read(connection, &byte, 1) == 1;)
      request.text += byte;
    const std::size_t path = request.text.find(' ') + 1;
    request.path = request.text.substr(path, request.text.find(' ', path) - path);
    constexpr std::string_view range = "Range: bytes=";
    if (const std::size_t at = request.text.find(range); at != std::string::npos) {
      request.range_start = std::stoul(request.text.substr(at + range.size()));
    }
    return request;
  }

  void serve() {
    for (int connection = 0; (connection = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;
         close(connection)) {
      const Request request = receive(connection);
      std::unique_lock lock(mutex_);
      requests_.push_back(request);
      const std::string answer = handler_(request);
      lock.unlock();
      send(connection, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
  }

  Handler handler_;
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace assay
