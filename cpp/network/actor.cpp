#include "network/actor.hpp"

#include <algorithm>
#include <cmath>

#include "core/finite.hpp"
#include "core/require.hpp"
#include "network/predict.hpp"

namespace hornbeam {
namespace {

// A step adds up to two observations for each environment. With room for a few steps, no episode's
// last observation is overwritten, and some transitions remain.
constexpr std::int32_t min_slots_per_environment = 8;
constexpr std::int32_t max_environments = 1 << 20;

ReplayBuffer buffer_for(const Architecture& architecture, std::int32_t environments,
                        std::int32_t capacity) {
  require(architecture.backbone == Backbone::none && architecture.sizes.back() > 1,
          "An actor needs dense layers, and at least two actions.");
  require(environments > 0 && environments <= max_environments,
          "There must be 1 to 1,048,576 environments.");
  return {std::max(capacity, min_slots_per_environment * environments), architecture.sizes.front()};
}

}  // namespace

Actor::Actor(Network<float>& network, std::int32_t environments, std::int32_t capacity,
             std::int32_t max_repeat, std::uint64_t seed)
    : network_(network),
      buffer_(buffer_for(network.architecture(), environments, capacity)),
      features_(buffer_.observations(), {}),
      episodes_(environments),
      max_repeat_(max_repeat),
      random_(seed) {
  require(max_repeat > 0, "An action is taken at least once.");
  // An action is taken k times or more with probability 1 / k.
  for (std::int32_t times = max_repeat; times > 0; --times) mean_repeat_ += 1.0 / times;
}

Actor::Episode& Actor::episode_in(std::int32_t environment) {
  require(environment >= 0 && environment < std::ssize(episodes_), "There is no such environment.");
  return episodes_[environment];
}

std::int32_t Actor::add(std::span<const double> observation) {
  require(all_finite<double>(observation.data(), std::ssize(observation)),
          "The environment gave an observation that contains NaN or infinity.");
  return buffer_.add(observation);
}

void Actor::begin(std::int32_t environment, std::span<const double> observation) {
  episode_in(environment) = {add(observation), 0, 0};
}

std::vector<std::int32_t> Actor::act(Job& job, double epsilon) {
  const double chance = epsilon / (epsilon + ((1 - epsilon) * mean_repeat_));  // of a new run
  std::vector<std::int32_t> slots;  // where the policy chooses
  for (Episode& episode : episodes_) {
    require(episode.slot >= 0, "An episode has not begun.");
    if (episode.repeats > 0) --episode.repeats;
    if (episode.repeats == 0 && random_.unit() < chance) {
      episode.action =
          static_cast<std::int32_t>(random_.below(network_.architecture().sizes.back()));
      episode.repeats =
          static_cast<std::int32_t>(std::min<double>(1 / (1 - random_.unit()), max_repeat_));
    }
    if (episode.repeats == 0) slots.push_back(episode.slot);
  }
  std::vector<std::int64_t> best(slots.size());
  if (!slots.empty())
    predict(job, network_, features_, slots, {Output::linear, Wanted::classes, {}, best.data()});

  std::vector<std::int32_t> actions;
  actions.reserve(episodes_.size());
  auto choice = best.begin();
  for (Episode& episode : episodes_) {
    if (episode.repeats == 0) episode.action = static_cast<std::int32_t>(*choice++);
    actions.push_back(episode.action);
  }
  return actions;
}

void Actor::record(std::int32_t environment, std::span<const double> observation, double reward,
                   bool is_terminal) {
  Episode& episode = episode_in(environment);
  require(episode.slot >= 0, "An episode has not begun.");
  const std::int32_t next = add(observation);
  buffer_.link(episode.slot, {episode.action, reward, is_terminal}, next);
  episode.slot = next;
}

}  // namespace hornbeam
