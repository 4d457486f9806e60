// Chooses the actions in some environments, and records what follows in a replay buffer.
//
// It takes the action with the highest value, except while it explores. It then repeats one random
// action for a heavy-tailed number of steps, which gets much farther from the policy's path than
// independent draws do (Dabney, Ostrovski and Barreto, 2021).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/random.hpp"
#include "dense/features.hpp"
#include "network/network.hpp"
#include "network/replay_buffer.hpp"

namespace hornbeam {

class Actor {
 public:
  // The network has an output for each action, and must outlive this.
  Actor(Network<float>& network, std::int32_t environments, std::int32_t capacity,
        std::int32_t max_repeat, std::uint64_t seed);

  // Starts an episode. One that was under way there counts as truncated.
  void begin(std::int32_t environment, std::span<const double> observation);

  // An action for each environment, a fraction `epsilon` of which are exploratory in the long run.
  std::vector<std::int32_t> act(Job& job, double epsilon);

  // What the environment's last action led to.
  void record(std::int32_t environment, std::span<const double> observation, double reward,
              bool is_terminal);

  // Applies to all observations, those in the buffer included.
  void rescale(Scaling scaling) { features_ = Features(buffer_.observations(), scaling); }

  [[nodiscard]] Network<float>& network() const { return network_; }
  [[nodiscard]] const ReplayBuffer& buffer() const { return buffer_; }
  [[nodiscard]] const Features& features() const { return features_; }

 private:
  struct Episode {
    std::int32_t slot = -1;  // of its last observation
    std::int32_t action = 0;
    std::int32_t repeats = 0;  // of an exploratory action, counting its present use
  };

  Episode& episode_in(std::int32_t environment);
  std::int32_t add(std::span<const double> observation);

  Network<float>& network_;
  ReplayBuffer buffer_;
  Features features_;
  std::vector<Episode> episodes_;  // by environment
  std::int32_t max_repeat_;
  double mean_repeat_ = 0;
  Random random_;
};

}  // namespace hornbeam
