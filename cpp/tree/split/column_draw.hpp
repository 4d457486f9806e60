#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/random.hpp"

namespace hornbeam {

// A node's stream for the column that it drew `draw`th. Streams 0 and 1 are its children's.
inline Random stream_of_draw(Random node, std::int32_t draw) { return node.branch(2 + draw); }

// Draws a node's columns without replacement until enough are found that vary in it. Constant ones
// are dropped from the list, which the node's children inherit, so none is read twice on a path.
//
// examine(begin, end, varies) looks at draws [begin, end), which are those places in `columns`, and
// sets varies[draw] for each. No draw is made that one-by-one drawing would not also make.
class ColumnDraw {
 public:
  template <class Examine>
  void draw(std::vector<std::int32_t>& columns, std::int32_t wanted, Random random,
            const Examine& examine) {
    const auto size = static_cast<std::int32_t>(columns.size());
    if (varies_.size() < columns.size()) varies_.resize(columns.size());
    drawn_ = 0;
    found_ = 0;
    while (found_ < wanted && drawn_ < size) {
      const std::int32_t end = drawn_ + std::min(wanted - found_, size - drawn_);
      for (std::int32_t i = drawn_; i < end; ++i) {
        std::swap(columns[i], columns[i + random.below(size - i)]);
      }
      examine(drawn_, end, varies_.data());
      for (; drawn_ < end; ++drawn_) found_ += varies_[drawn_];
    }
  }

  [[nodiscard]] std::int32_t drawn() const { return drawn_; }

  void drop_constant(std::vector<std::int32_t>& columns) const {
    if (found_ == drawn_) return;
    // The last column fills each gap. Written without a branch, which would be unpredictable.
    std::size_t size = columns.size();
    for (std::int32_t i = drawn_ - 1; i >= 0; --i) {
      size -= 1 - varies_[i];
      columns[i] = columns[varies_[i] != 0 ? i : size];
    }
    columns.resize(size);
  }

 private:
  std::vector<std::uint8_t> varies_;
  std::int32_t drawn_ = 0;
  std::int32_t found_ = 0;
};

}  // namespace hornbeam
