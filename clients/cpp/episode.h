// One episode's recent past and planned future, by step.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "envelope.h"

namespace epcc {

using Observation = std::map<std::string, Vector>;

class Episode {
 public:
  // The task and the envelope must outlive the episode.
  Episode(const v1::Task& task, const Envelope& envelope, uint64_t number, Vector hold)
      : task_(task), envelope_(envelope), number_(number), last_(std::move(hold)) {}

  uint64_t step() const { return step_; }       // of the next action
  const Vector& last() const { return last_; }  // the action of the step before
  bool has_plan() const { return Planned(step_); }
  bool plan_is_due() const { return step_ >= next_plan_at_; }

  void Observe(const Observation& observation) {
    history_.push_back({observation, last_});
    if (history_.size() > task_.history_steps()) history_.pop_front();
  }

  // Fixes the next `steps` actions, or more if an earlier query fixed more, and asks for those after them.
  v1::Query Query(uint64_t steps) {
    committed_until_ = std::max(committed_until_, step_ + std::min<uint64_t>(steps, task_.max_committed_steps()));
    Rows committed, executed;
    for (uint64_t step = step_; step < committed_until_; ++step) {
      committed.push_back(envelope_.Follow(committed.empty() ? last_ : committed.back(), Planned(step)));
    }
    for (const Moment& moment : history_) executed.push_back(moment.executed);

    v1::Query query;
    query.set_episode(number_);
    query.set_step(step_);
    for (const v1::ObservationKey& key : task_.observations()) {
      Rows seen;
      for (const Moment& moment : history_) seen.push_back(moment.observation.at(key.key()));
      (*query.mutable_observations())[key.key()] = Pack(seen);
    }
    *query.mutable_executed() = Pack(executed);
    if (!committed.empty()) *query.mutable_committed() = Pack(committed);
    if (resume_) *query.mutable_resume() = *resume_;
    return query;
  }

  void Accept(const v1::Chunk& chunk) {
    const Rows rows = Unpack(chunk.actions(), task_.chunk_steps(), task_.action_size());
    const uint64_t first_open = std::max({step_, committed_until_, chunk.first_step()});
    planned_.erase(planned_.lower_bound(first_open), planned_.end());
    // A planner's own hold is left unplanned, so that it counts towards a halt.
    if (chunk.hold_reason().empty()) {
      for (uint64_t row = first_open - chunk.first_step(); row < rows.size(); ++row) {
        planned_[chunk.first_step() + row] = rows[row];
      }
    }
    resume_ = chunk.has_resume() ? std::optional(chunk.resume()) : std::nullopt;
    next_plan_at_ = chunk.step() + task_.replan_steps();
  }

  Vector Pop() {
    last_ = envelope_.Follow(last_, Planned(step_));
    planned_.erase(step_++);
    return last_;
  }

 private:
  struct Moment {
    Observation observation;
    Vector executed;  // the action that led to it
  };

  const Vector* Planned(uint64_t step) const {
    const auto found = planned_.find(step);
    return found == planned_.end() ? nullptr : &found->second;
  }

  const v1::Task& task_;
  const Envelope& envelope_;
  const uint64_t number_;
  Vector last_;
  uint64_t step_ = 0, committed_until_ = 0, next_plan_at_ = 0;
  std::deque<Moment> history_;
  std::map<uint64_t, Vector> planned_;
  std::optional<v1::Resume> resume_;
};

}  // namespace epcc
