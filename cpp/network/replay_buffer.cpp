#include "network/replay_buffer.hpp"

#include <algorithm>

#include "core/require.hpp"

namespace hornbeam {

ReplayBuffer::ReplayBuffer(std::int32_t capacity, std::int32_t columns)
    : columns_(columns),
      observations_(static_cast<std::size_t>(capacity) * columns),
      links_(capacity),
      actions_(capacity) {}

std::int32_t ReplayBuffer::add(std::span<const double> observation) {
  require(std::ssize(observation) == columns_, "An observation has the wrong length.");
  const auto slot = static_cast<std::int32_t>(added_++ % capacity());
  if (is_transition(slot)) --transitions_;
  links_[slot] = {};
  std::ranges::copy(observation, row(slot));
  return slot;
}

void ReplayBuffer::link(std::int32_t from, const Step& step, std::int32_t to) {
  if (!is_transition(from)) ++transitions_;
  actions_[from] = step.action;
  links_[from].next = to;
  links_[to].reward = step.reward;
  links_[to].is_terminal = step.is_terminal;
}

Table ReplayBuffer::observations() const {
  constexpr std::ptrdiff_t size = sizeof(double);
  Table table;
  table.rows = capacity();
  table.columns = columns_;
  table.blocks.push_back(
      {reinterpret_cast<const std::byte*>(row(0)), Dtype::f64, columns_ * size, size, 0, columns_});
  return table;
}

void ReplayBuffer::copy_latest(std::int32_t count, double* observations, double* rewards) const {
  for (std::int64_t index = added_ - count; index < added_; ++index) {
    observations = std::copy_n(row(index % capacity()), columns_, observations);
    *rewards++ = links_[index % capacity()].reward;
  }
}

void ReplayBuffer::sample(Random& random, std::span<std::int32_t> slots) const {
  const auto filled = static_cast<std::uint32_t>(std::min<std::int64_t>(added_, capacity()));
  for (std::int32_t& slot : slots) {
    do {
      slot = static_cast<std::int32_t>(random.below(filled));
    } while (!is_transition(slot));
  }
}

void ReplayBuffer::extend(PartialReturn& partial, double gamma) const {
  partial.last = links_[partial.last].next;
  partial.rewards += partial.discount * links_[partial.last].reward;
  partial.discount *= links_[partial.last].is_terminal ? 0 : gamma;
}

}  // namespace hornbeam
