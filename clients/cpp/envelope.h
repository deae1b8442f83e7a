// The Welcome's limits, enforced again whatever the server sends.
#pragma once

#include <map>

#include "arrays.h"

namespace epcc {

class Envelope {
 public:
  Envelope() = default;

  explicit Envelope(const v1::Welcome& welcome) {
    const v1::Limits& limits = welcome.limits();
    for (const v1::ActionValue& value : welcome.task().action()) {
      const int index = ranges_.size();
      const auto entry = [index](const auto& list, double none) { return index < list.size() ? list[index] : none; };
      ranges_.push_back({value, std::max(value.low(), entry(limits.low(), -INFINITY)),
                         std::min(value.high(), entry(limits.high(), INFINITY)), entry(limits.max_motion(), INFINITY)});
    }
  }

  // The action that keeps the robot where an episode finds it. `observed` maps names to values.
  Vector FirstHold(const std::map<std::string, float>& observed) const {
    Vector action;
    for (const auto& [value, low, high, max_motion] : ranges_) {
      const float hold = value.relative() ? 0 : value.has_commands() ? observed.at(value.commands()) : value.initial();
      if (!(low - max_motion <= hold && hold <= high + max_motion)) {
        throw std::runtime_error(value.name() +
                                 " starts more than a step outside its limits. Move the robot inside them first.");
      }
      action.push_back(hold);
    }
    return action;
  }

  // The allowed action after `previous` that is nearest to `wanted`; without one, to holding still.
  Vector Follow(const Vector& previous, const Vector* wanted = nullptr) const {
    Vector action;
    for (const auto& [value, low, high, max_motion] : ranges_) {
      const size_t index = action.size();
      const double hold = value.relative() ? 0 : previous[index];
      const double near = wanted ? Clamp((*wanted)[index], hold - max_motion, hold + max_motion) : hold;
      action.push_back(Clamp(near, low, high));
    }
    return action;
  }

 private:
  struct Range {
    v1::ActionValue value;
    double low, high, max_motion;
  };

  // std::clamp is undefined for crossed bounds, and these come from the network.
  static double Clamp(double value, double low, double high) { return std::min(std::max(value, low), high); }

  std::vector<Range> ranges_;
};

}  // namespace epcc
