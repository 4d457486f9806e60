// Double Q-learning (van Hasselt, Guez and Silver, 2016) from an actor's replay buffer.
//
// Each step draws some transitions. A transition's target is its next few rewards, plus the value
// of where they end. The network in training picks the best action there, and the *target network*,
// an earlier copy of it, gives that action's value. The one training loop then takes the step.
//
// The rewards end early at a recorded action that the network now thinks worse than the best
// (Watkins, 1989). Exploration and older policies would otherwise pull the values down.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/random.hpp"
#include "network/actor.hpp"
#include "network/trainer.hpp"

namespace hornbeam {

struct QLearning {
  double gamma;
  std::int32_t return_steps;
  std::int32_t batch_size;
  double max_gradient;  // 0 for no clipping
  std::uint64_t seed;
};

// Some gradient steps in a row.
struct Round {
  std::int64_t steps;
  double rate;           // Adam's
  double reward_factor;  // gives rewards in the network's unit
  double tolerance;      // how far below the best an action's value may be, for a return to go on
};

class QLearner {
 public:
  // Trains the actor's network. The actor must outlive this.
  QLearner(const Actor& actor, const QLearning& settings);

  // Returns whether the loss stayed finite.
  bool learn(Job& job, const Round& round);

  void update_target();

 private:
  void predict_last(Job& job, const Network<float>& network);
  [[nodiscard]] std::span<const float> last_values(std::size_t index) const;
  void follow_returns(Job& job, double tolerance);
  void set_targets(Job& job, double reward_factor);

  const Actor& actor_;
  QLearning settings_;
  Random random_;
  Network<float> target_network_;
  std::vector<double> targets_;  // by slot

  // By row of the batch.
  std::vector<std::int32_t> slots_;
  std::vector<PartialReturn> returns_;
  std::vector<std::ptrdiff_t> best_actions_;  // where each return ends

  std::vector<std::size_t> open_rows_;  // whose returns go on
  std::vector<std::int32_t> last_slots_;
  std::vector<float> last_values_;  // of those slots, by action

  Trainer<float> trainer_;
};

}  // namespace hornbeam
