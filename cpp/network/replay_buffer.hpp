// The latest steps of some environments, in a ring of *slots*.
//
// A slot holds one observation, as it was given. Once an action has been taken from there, it also
// holds the reward and the slot of the next observation, and so is a *transition*. A link always
// leads to a newer slot, and the oldest slot is overwritten first, so no link dangles.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "core/table.hpp"

namespace hornbeam {

struct Step {
  std::int32_t action;
  double reward;
  bool is_terminal;  // no reward can follow. An episode that was only cut short is not terminal
};

// The discounted rewards of some steps, to which `discount` times the value of slot `last` adds.
struct PartialReturn {
  double rewards;
  double discount;
  std::int32_t last;
};

class ReplayBuffer {
 public:
  ReplayBuffer(std::int32_t capacity, std::int32_t columns);

  // Returns the observation's slot.
  std::int32_t add(std::span<const double> observation);
  void link(std::int32_t from, const Step& step, std::int32_t to);

  [[nodiscard]] std::int32_t capacity() const { return static_cast<std::int32_t>(links_.size()); }
  [[nodiscard]] std::int64_t added() const { return added_; }
  [[nodiscard]] bool has_transitions() const { return transitions_ > 0; }

  // These go by slot.
  [[nodiscard]] Table observations() const;
  [[nodiscard]] std::span<const std::int32_t> actions() const { return actions_; }

  // The last `count` observations, and the reward that led to each, or 0.
  void copy_latest(std::int32_t count, double* observations, double* rewards) const;

  // Draws transitions uniformly, with replacement. There must be some.
  void sample(Random& random, std::span<std::int32_t> slots) const;

  [[nodiscard]] bool is_transition(std::int32_t slot) const { return links_[slot].next != no_slot; }

  // Adds the step from the last slot, which must be a transition.
  void extend(PartialReturn& partial, double gamma) const;

 private:
  static constexpr std::int32_t no_slot = -1;

  struct Link {
    double reward = 0;  // of the step that led here
    bool is_terminal = false;
    std::int32_t next = no_slot;
  };

  [[nodiscard]] double* row(std::int64_t slot) const { return &observations_[slot * columns_]; }

  std::int32_t columns_;
  Buffer<double> observations_;
  std::vector<Link> links_;
  std::vector<std::int32_t> actions_;
  std::int64_t added_ = 0;
  std::int32_t transitions_ = 0;
};

}  // namespace hornbeam
