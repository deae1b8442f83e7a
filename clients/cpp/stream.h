// One Plan stream, as a mailbox that the control loop reads without waiting.
#pragma once

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <optional>
#include <regex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "epcc/v1/planner.grpc.pb.h"

namespace epcc {

// Where the server is and how to be let in.
struct Endpoint {
  // `ca` is the path of the PEM file of the server's authority.
  Endpoint(const std::string& address, const std::string& ca, const std::string& token)
      : address(address), token(token) {
    const std::regex loopback(R"((localhost|127\.0\.0\.1|\[::1\]):\d+)");
    if (!token.empty() && ca.empty() && !std::regex_match(address, loopback)) {
      throw std::runtime_error("A token needs TLS: " + address + " is not loopback.");
    }
    // gRPC aborts the process on metadata that is not printable.
    if (!std::regex_match(token, std::regex("[ -~]*"))) throw std::runtime_error("A token must be printable ASCII.");
    grpc::SslCredentialsOptions tls;
    if (!ca.empty() && !std::getline(std::ifstream(ca), tls.pem_root_certs, '\0')) {
      throw std::runtime_error("Cannot read a certificate from " + ca + ".");
    }
    credentials = ca.empty() ? grpc::InsecureChannelCredentials() : grpc::SslCredentials(tls);
  }

  std::string address, token;
  std::shared_ptr<grpc::ChannelCredentials> credentials;
};

struct StreamEnded : std::runtime_error {
  explicit StreamEnded(const grpc::Status& status)
      : runtime_error("The stream ended with status " + std::to_string(status.error_code()) + ": " +
                      status.error_message()),
        code(status.error_code()) {}

  // Whether a new stream may help.
  bool transient() const {
    return code == grpc::OK || code == grpc::UNAVAILABLE || code == grpc::DEADLINE_EXCEEDED || code == grpc::CANCELLED;
  }

  grpc::StatusCode code;
};

class Stream {
 public:
  Stream(const Endpoint& server, const v1::Hello& hello) {
    if (!server.token.empty()) context_.AddMetadata("authorization", "Bearer " + server.token);
    worker_ = std::thread([this, server, hello] { Run(server, hello); });
  }

  ~Stream() {
    Post([&] { closing_ = true; });
    context_.TryCancel();
    worker_.join();
  }

  v1::Welcome AwaitWelcome(double timeout_s) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::duration<double>(timeout_s), [&] { return welcome_ || status_; });
    if (welcome_) return *welcome_;
    if (status_) throw StreamEnded(*status_);
    throw std::runtime_error("The planner did not answer the Hello.");
  }

  // Call it again only once the chunk has been taken.
  void Ask(const v1::Query& query) {
    Post([&] { query_ = query; });
  }

  // The answer to the last query, if it has come. Throws StreamEnded if it never will.
  std::optional<v1::Chunk> TakeChunk() {
    std::lock_guard lock(mutex_);
    if (!chunk_ && status_) throw StreamEnded(*status_);
    return std::exchange(chunk_, std::nullopt);
  }

 private:
  template <typename Change>
  void Post(Change change) {
    std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  bool AwaitQuery(v1::Query& query) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return query_ || closing_; });
    if (closing_) return false;
    query = *std::exchange(query_, std::nullopt);
    return true;
  }

  // With one query in flight, writes and reads take turns, so one thread does both.
  void Run(const Endpoint& server, const v1::Hello& hello) {
    grpc::ChannelArguments arguments;
    // A shared pool would make a new stream sit out an earlier one's reconnect back-off.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    v1::PlannerService::Stub stub(grpc::CreateCustomChannel(server.address, server.credentials, arguments));
    const auto call = stub.Plan(&context_);

    v1::PlanRequest request;
    v1::PlanResponse response;
    const auto exchange = [&](auto is_answer) {
      call->Write(request);  // a failure shows as the end of the responses
      while (call->Read(&response)) {
        if (is_answer()) return true;
      }
      return false;
    };
    const auto answers_query = [&] {
      return response.has_chunk() && response.chunk().episode() == request.query().episode() &&
             response.chunk().step() == request.query().step();
    };
    *request.mutable_hello() = hello;
    if (exchange([&] { return response.has_welcome(); })) {
      Post([&] { welcome_ = response.welcome(); });
      while (AwaitQuery(*request.mutable_query()) && exchange(answers_query)) Post([&] { chunk_ = response.chunk(); });
    }
    while (call->Read(&response)) continue;  // Finish waits until every response has been read
    const grpc::Status status = call->Finish();
    Post([&] { status_ = status; });
  }

  grpc::ClientContext context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closing_ = false;
  std::optional<v1::Welcome> welcome_;
  std::optional<v1::Query> query_;
  std::optional<v1::Chunk> chunk_;
  std::optional<grpc::Status> status_;
  std::thread worker_;
};

}  // namespace epcc
