#include "network/q_learner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/require.hpp"
#include "network/predict.hpp"

namespace hornbeam {
namespace {

QLearning checked(const QLearning& settings) {
  require(settings.batch_size > 0 && settings.return_steps > 0,
          "A batch needs a transition, and a return needs a step.");
  return settings;
}

Update adam(double rate) { return {Optimiser::adam, rate, 0.9, 0.999, 1e-8, 0, 0}; }

}  // namespace

QLearner::QLearner(const Actor& actor, const QLearning& settings)
    : actor_(actor),
      settings_(checked(settings)),
      random_(settings.seed),
      target_network_(actor.network().architecture()),
      targets_(actor.buffer().capacity()),
      slots_(settings.batch_size),
      returns_(slots_.size()),
      best_actions_(slots_.size()),
      last_values_(slots_.size() * actor.network().architecture().sizes.back()),
      trainer_(actor.network(), {actor.features(), {}, targets_, {}, actor.buffer().actions()},
               slots_) {
  update_target();
}

void QLearner::update_target() {
  const Network<float>& network = actor_.network();
  std::copy_n(network.data(Slot::values), network.padded_size(),
              target_network_.data(Slot::values));
}

bool QLearner::learn(Job& job, const Round& round) {
  const Epoch epoch{adam(round.rate), settings_.batch_size, false, 0, 0, settings_.max_gradient};
  for (std::int64_t step = 0; step < round.steps && actor_.buffer().has_transitions(); ++step) {
    actor_.buffer().sample(random_, slots_);
    follow_returns(job, round.tolerance);
    set_targets(job, round.reward_factor);
    trainer_.set_rows(slots_);
    if (!std::isfinite(trainer_.run(job, epoch))) return false;
  }
  return true;
}

void QLearner::predict_last(Job& job, const Network<float>& network) {
  predict(job, network, actor_.features(), last_slots_,
          {Output::linear, Wanted::native_outputs, {}, last_values_.data()});
  job.checkpoint();
}

std::span<const float> QLearner::last_values(std::size_t index) const {
  const std::size_t actions = target_network_.architecture().sizes.back();
  return std::span(last_values_).subspan(index * actions, actions);
}

void QLearner::follow_returns(Job& job, double tolerance) {
  const ReplayBuffer& buffer = actor_.buffer();
  for (std::size_t row = 0; row < slots_.size(); ++row) returns_[row] = {0, 1, slots_[row]};
  open_rows_.resize(slots_.size());
  std::iota(open_rows_.begin(), open_rows_.end(), 0);
  for (std::int32_t step = 0; step < settings_.return_steps && !open_rows_.empty(); ++step) {
    last_slots_.clear();
    for (const std::size_t row : open_rows_) {
      buffer.extend(returns_[row], settings_.gamma);
      last_slots_.push_back(returns_[row].last);
    }
    predict_last(job, actor_.network());
    std::size_t still_open = 0;
    for (std::size_t i = 0; i < open_rows_.size(); ++i) {
      const std::span<const float> values = last_values(i);
      const auto best = std::ranges::max_element(values);
      best_actions_[open_rows_[i]] = best - values.begin();
      const std::int32_t slot = last_slots_[i];
      if (buffer.is_transition(slot) && *best - values[buffer.actions()[slot]] <= tolerance)
        open_rows_[still_open++] = open_rows_[i];
    }
    open_rows_.resize(still_open);
  }
}

void QLearner::set_targets(Job& job, double reward_factor) {
  last_slots_.clear();
  for (const PartialReturn& partial : returns_) last_slots_.push_back(partial.last);
  predict_last(job, target_network_);
  for (std::size_t row = 0; row < slots_.size(); ++row) {
    targets_[slots_[row]] = (reward_factor * returns_[row].rewards) +
                            (returns_[row].discount * last_values(row)[best_actions_[row]]);
  }
}

}  // namespace hornbeam
