// A real-time client for one episode: construct a Planner, then call Act once a control step.
#pragma once

#include <random>

#include "episode.h"
#include "stream.h"

namespace epcc {

struct Options {
  double deadline_s = 1;
  double max_hold_s = 3;
  std::string ca, token;
};

class Planner {
 public:
  Planner(const std::string& address, const std::string& task, const Options& options = {})
      : options_(options), server_(address, options.ca, options.token) {
    for (const double seconds : {options.deadline_s, options.max_hold_s}) {
      if (!(seconds > 0 && std::isfinite(seconds))) {
        throw std::runtime_error("The deadline and the longest hold must be positive numbers of seconds.");
      }
    }
    const auto started = Clock::now();
    hello_.set_task(task);
    hello_.set_adaptive(true);
    stream_.emplace(server_, hello_);
    const v1::Welcome welcome = stream_->AwaitWelcome(std::max(kHandshakeS, options.deadline_s));
    task_ = welcome.task();
    if (task_.cameras_size()) throw std::runtime_error(task + " needs camera frames; this client sends vectors only.");
    envelope_ = Envelope(welcome);
    hello_.mutable_expectation()->set_model_digest(task_.model_digest());
    hello_.set_resuming(true);
    round_trips_.push_back(std::ceil(PeriodsSince(started)));
  }

  const v1::Task& task() const { return task_; }  // as the Welcome describes it
  bool halted() const { return halted_; }         // once set, Act holds for good

  // The action to execute now. It never waits for the network.
  Vector Act(const Observation& observation) {
    Check(observation);
    if (episode_) {
      NoticePause();
    } else {
      Begin(envelope_.FirstHold(ByName(observation)));
    }
    acted_at_ = Clock::now();
    if (!halted_) {
      episode_->Observe(observation);
      if (asked_at_) Collect();
      if (!asked_at_ && episode_->plan_is_due()) Ask();
      if (episode_->has_plan()) {
        held_steps_ = 0;
      } else {
        CountHold(1);
      }
    }
    return episode_->Pop();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kHandshakeS = 5;
  static constexpr size_t kRoundTripsRemembered = 16;

  double PeriodsSince(Clock::time_point then) const {
    return std::chrono::duration<double>(Clock::now() - then).count() * task_.rate_hz();
  }

  void Check(const Observation& observation) const {
    for (const v1::ObservationKey& key : task_.observations()) {
      const auto found = observation.find(key.key());
      const size_t size = key.values_size();
      if (found == observation.end() || found->second.size() != size || !IsFinite(found->second)) {
        throw std::runtime_error("Observation " + key.key() + " needs " + std::to_string(size) + " finite numbers.");
      }
    }
  }

  std::map<std::string, float> ByName(const Observation& observation) const {
    std::map<std::string, float> named;
    for (const v1::ObservationKey& key : task_.observations()) {
      for (int index = 0; index < key.values_size(); ++index) {
        named[key.values(index).name()] = observation.at(key.key())[index];
      }
    }
    return named;
  }

  void Begin(const Vector& hold) { episode_.emplace(task_, envelope_, ++episodes_, hold); }

  void DropStream() {
    stream_.reset();
    asked_at_.reset();
  }

  // Forgets plans and history, but not the last action: a gripper must stay shut.
  void StartAfresh() {
    if (asked_at_) DropStream();
    Begin(envelope_.Follow(episode_->last()));
  }

  void NoticePause() {
    if (const double periods = PeriodsSince(acted_at_); periods > task_.replan_steps() + 1) {
      StartAfresh();  // what is buffered was meant for moments that have passed
      CountHold(periods - 1);
    }
  }

  void CountHold(double steps) {
    held_steps_ += steps;
    if (held_steps_ > options_.max_hold_s * task_.rate_hz()) {
      halted_ = true;  // people approach a robot that has stood still
      DropStream();
      StartAfresh();
    }
  }

  void Collect() {
    const uint64_t waited = episode_->step() - *asked_at_;
    try {
      if (const auto chunk = stream_->TakeChunk()) {
        asked_at_.reset();
        episode_->Accept(*chunk);
        round_trips_.push_back(waited);
        if (round_trips_.size() > kRoundTripsRemembered) round_trips_.pop_front();
      } else if (waited >= options_.deadline_s * task_.rate_hz()) {
        DropStream();
      }
    } catch (const StreamEnded& ended) {
      if (!ended.transient()) throw;
      DropStream();
    }
  }

  void Ask() {
    if (!stream_) stream_.emplace(server_, hello_);
    v1::Query query = episode_->Query(*std::max_element(round_trips_.begin(), round_trips_.end()));
    query.set_seed(seed_);
    stream_->Ask(query);
    asked_at_ = episode_->step();
  }

  const Options options_;
  const Endpoint server_;
  const uint64_t seed_ = std::random_device()();
  v1::Hello hello_;
  v1::Task task_;
  Envelope envelope_;
  std::optional<Stream> stream_;
  std::optional<Episode> episode_;
  uint64_t episodes_ = 0;
  std::optional<uint64_t> asked_at_;  // the step of the query in flight
  std::deque<uint64_t> round_trips_;  // in steps
  double held_steps_ = 0;
  bool halted_ = false;
  Clock::time_point acted_at_;
};

}  // namespace epcc
