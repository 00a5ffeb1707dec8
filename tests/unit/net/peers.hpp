// Ends of a link for tests, on loopback sockets of their own.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <mutex>

#include "net/address.hpp"
#include "net/handshake.hpp"
#include "net/link.hpp"
#include "net/socket.hpp"
#include "support.hpp"
#include "waiting.hpp"

namespace trainprof::test {

using Lines = std::vector<std::string>;

inline const net::Credentials ours{"correct horse battery staple", "job-1"};

// What the handlers were told, as "open 1", "1: MESSAGE" and "close 1".
class Journal {
 public:
  net::Handlers handlers() {
    return {[this](net::PeerId peer) { add("open " + std::to_string(peer)); },
            [this](net::PeerId peer, const std::string& text) {
              add(std::to_string(peer) + ": " + text);
            },
            [this](net::PeerId peer) { add("close " + std::to_string(peer)); }};
  }
  Lines lines() const {
    const std::lock_guard lock(mutex_);
    return lines_;
  }
  bool gets(const std::string& line) const {
    return eventually([&] {
      const std::lock_guard lock(mutex_);
      return std::ranges::find(lines_, line) != lines_.end();
    });
  }

 private:
  void add(std::string line) {
    const std::lock_guard lock(mutex_);
    lines_.push_back(std::move(line));
  }

  mutable std::mutex mutex_;
  Lines lines_;
};

// Bound to a free port. Until it listens, connections to it are refused.
struct Port {
  Port() {
    const net::Address any = net::numeric_address("127.0.0.1", 0).value();
    socket = net::open_stream(any);
    REQUIRE(::bind(socket.get(), any.get(), any.size) == 0);
    endpoint = {"127.0.0.1", net::port_of(socket.get())};
  }
  void listen() const { REQUIRE(::listen(socket.get(), SOMAXCONN) == 0); }

  base::Fd socket;
  net::Endpoint endpoint;
};

struct Leader {
  explicit Leader(const Port& port, net::Timeouts timeouts = {},
                  const net::Credentials& credentials = ours)
      : listener(credentials, journal.handlers(), timeouts) {
    port.listen();
    listener.accept_from(::dup(port.socket.get()));
  }

  Journal journal;
  net::Listener listener;
};

struct Follower {
  explicit Follower(const std::vector<net::Endpoint>& endpoints, net::Timeouts timeouts = {},
                    const net::Credentials& credentials = ours)
      : dialer(
            [=] {
              return net::Destination{credentials, endpoints};
            },
            journal.handlers(), timeouts) {}

  bool fails_with(std::string_view words) const {
    return eventually([&] { return contains(dialer.last_failure().reason, words); });
  }

  Journal journal;
  net::Dialer dialer;
};

// An end that the test works by hand.
class RawPeer {
 public:
  static RawPeer calling(const Port& port) {
    const net::Address address =
        net::numeric_address(port.endpoint.host, port.endpoint.port).value();
    base::Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    REQUIRE(::connect(socket.get(), address.get(), address.size) == 0);
    return RawPeer(std::move(socket));
  }
  static RawPeer answering(const Port& port) {
    REQUIRE(base::wait_readable(port.socket.get(), patience_ms));
    return RawPeer(base::Fd(::accept4(port.socket.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  }

  bool write(std::string_view bytes) {
    said += bytes;
    return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }
  // Less at the end of the connection.
  std::string read(std::size_t size) {
    std::string bytes(size, '\0');
    REQUIRE(base::wait_readable(socket_.get(), patience_ms));
    bytes.resize(static_cast<std::size_t>(
        std::max<ssize_t>(0, ::recv(socket_.get(), bytes.data(), size, MSG_WAITALL))));
    heard += bytes;
    return bytes;
  }
  void read_to_end() {
    while (!read(1).empty()) {
    }
  }

  void prove(net::Handshake::Side side) {
    net::Handshake handshake(side, ours);
    write(handshake.opening());
    while (const std::size_t wanted = handshake.wanted()) {
      const std::string bytes = read(wanted);
      REQUIRE(bytes.size() == wanted);
      const net::Handshake::Step step = handshake.take(bytes);
      REQUIRE(step.failure == "");
      write(step.reply);
    }
    sending_ = handshake.sending();
    receiving_ = handshake.receiving();
  }
  void join() {
    prove(net::Handshake::Side::dialer);
    write(seal("", net::Frame::Kind::ready));
  }
  std::string seal(std::string_view body, net::Frame::Kind kind = net::Frame::Kind::message) {
    return sending_->seal(kind, body);
  }
  net::Frame read_frame() {
    std::string sealed = read(net::Cipher::header_bytes);
    REQUIRE(sealed.size() == net::Cipher::header_bytes);
    sealed += read(net::Cipher::body_size(sealed) + net::Cipher::overhead_bytes - sealed.size());
    return receiving_->open(sealed).value();
  }

  std::string said;
  std::string heard;

 private:
  static constexpr int patience_ms = 60'000;

  explicit RawPeer(base::Fd socket) : socket_(std::move(socket)) {}

  base::Fd socket_;
  std::optional<net::Cipher> sending_;
  std::optional<net::Cipher> receiving_;
};

}  // namespace trainprof::test
