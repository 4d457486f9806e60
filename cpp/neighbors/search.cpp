#include "neighbors/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "dense/panel.hpp"
#include "neighbors/lowest_values.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double cost_per_thread = 1e6;  // multiply-adds

// Rows that are read together, and that then meet each of a task's panels of queries.
constexpr std::int32_t block_rows = max_sifted_rows;
constexpr double min_wide_row = 4000;  // of which fewer stay in cache
constexpr std::size_t max_panels = 16;
constexpr std::size_t max_panel_bytes = 1 << 24;

// Measuring a long row against this many queries takes less time than preparing it for the screen.
constexpr std::int32_t max_unscreened_queries = 2;

// A length lies outside what the screen's precision can square.
struct OutOfRange : std::invalid_argument {
  OutOfRange() : invalid_argument("Input X has values too large or too small to compare.") {}
};

// One query's rows that may yet be among its nearest.
class Shortlist {
 public:
  void restart(std::int32_t query, std::size_t count) {
    query_ = query;
    count_ = count;
    ceilings_.restart(count);
    waiting_.clear();
    nearest_.clear();
  }

  // No row whose screened distance is over this can be among the nearest.
  [[nodiscard]] double limit() const { return ceilings_.highest(); }

  // The row's screened distance is from `low` to `high`.
  void offer(std::int32_t row, double low, double high, ExactDistances& exact) {
    ceilings_.add(high);
    waiting_.push_back({low, high, row});
    if (waiting_.size() < (4 * count_) + 256) return;
    drop_hopeless();
    if (waiting_.size() > (2 * count_) + 128) settle(exact);
  }

  // After the last offer, takes the rows that are surely among the nearest as if at distance -1.
  void accept_sure_rows() {
    if (!nearest_.empty()) return;
    drop_hopeless();
    const bool are_all_sure = waiting_.size() <= count_;
    if (!are_all_sure)
      std::ranges::nth_element(waiting_, waiting_.begin() + count_, {}, &Candidate::low);
    const double rival = are_all_sure ? infinity : waiting_[count_].low;
    std::erase_if(waiting_, [&](const Candidate& candidate) {
      const bool is_sure = are_all_sure || candidate.high < rival;
      if (is_sure) nearest_.emplace_back(-1, candidate.row);
      return is_sure;
    });
  }

  // Measures the rows that wait, and returns the nearest so far, in no order.
  const std::vector<Neighbor>& settle(ExactDistances& exact) {
    drop_hopeless();
    if (waiting_.empty()) return nearest_;
    rows_.clear();
    for (const Candidate& candidate : waiting_) rows_.push_back(candidate.row);
    waiting_.clear();
    const auto distances = exact.measure(query_, rows_);
    for (std::size_t i = 0; i < rows_.size(); ++i) nearest_.emplace_back(distances[i], rows_[i]);
    if (nearest_.size() > count_) {
      std::ranges::nth_element(nearest_, nearest_.begin() + count_);
      nearest_.resize(count_);
    }
    return nearest_;
  }

 private:
  struct Candidate {
    double low;
    double high;
    std::int32_t row;
  };

  void drop_hopeless() {
    std::size_t kept = 0;
    for (const Candidate& candidate : waiting_) {
      const bool stays = candidate.low <= limit();
      waiting_[kept] = candidate;
      kept += stays ? 1 : 0;
    }
    waiting_.resize(kept);
  }

  std::int32_t query_ = 0;
  std::size_t count_ = 0;
  LowestValues ceilings_;  // of the `high`s
  std::vector<Candidate> waiting_;
  std::vector<Neighbor> nearest_;
  std::vector<std::int32_t> rows_;
};

// A pair's screened distance is at least query.base + query.factor * (row.base + row.factor * the
// tile's entry), and exceeds that by at most the two slacks and a small fraction.
struct Terms {
  double base;
  double factor;
  double slack;
};

template <class Real>
class Searcher {
 public:
  Searcher(const Points& rows, const Points& queries, Metric metric)
      : rows_(rows),
        queries_(queries),
        metric_(metric),
        width_(Panel<Real>::width_for(queries.screened)),
        error_((rows.exact.is_sparse() ? 4096 : (0.6 * rows.exact.columns()) + 16) *
               std::numeric_limits<Real>::epsilon() * (metric.needs_only_dots() ? 1 : 1000)),
        exact_(rows.exact, queries.exact, metric),
        tile_(block_rows, panel_size<Real>),
        places_((block_rows * panel_size<Real>)+1) {}

  // Adds the nearest of rows [begin, end) to each query's list, `stride` apart.
  void search(Job& job, RowList queries, std::int32_t begin, std::int32_t end, std::size_t count,
              bool needs_distances, Neighbor* lists, std::size_t stride) {
    load_queries(queries, count);
    const std::int32_t most = rows_.exact.row_size() < min_wide_row ? block_rows : block_rows / 4;
    std::vector<std::int32_t> picked;
    for (std::int32_t first = begin; first < end;
         first += static_cast<std::int32_t>(picked.size())) {
      job.checkpoint();
      // The limits tighten only between blocks, and fastest at first.
      picked.resize(std::min(std::clamp(first - begin, block_rows / 8, most), end - first));
      std::iota(picked.begin(), picked.end(), first);
      if (screens()) {
        screen(picked, queries.size());
        continue;
      }
      for (std::size_t i = 0; i < queries.size(); ++i) {
        const auto found = exact_.measure(queries[i], picked);
        const std::vector<double> distances(found.begin(), found.end());
        for (std::size_t k = 0; k < distances.size(); ++k) {
          if (distances[k] <= shortlists_[i].limit())
            shortlists_[i].offer(picked[k], distances[k], distances[k], exact_);
        }
      }
    }
    for (std::size_t i = 0; i < queries.size(); ++i) {
      if (!needs_distances) shortlists_[i].accept_sure_rows();
      std::ranges::copy(shortlists_[i].settle(exact_), lists + (i * stride));
    }
  }

 private:
  [[nodiscard]] bool screens() const {
    if (exact_.is_long()) return queries_.exact.rows() > max_unscreened_queries;
    return metric_.needs_only_dots() || !rows_.exact.is_sparse();
  }

  [[nodiscard]] Terms terms_of(const RowBlock<Real>& block, std::int32_t index,
                               bool is_query) const {
    constexpr double tiny = std::numeric_limits<Real>::min() * 1e8;
    const double norm = block.squared_norms()[index];
    if (!metric_.needs_only_dots()) return {is_query ? -tiny : 0, is_query ? 1 - error_ : 1, tiny};
    if (!(norm < std::numeric_limits<Real>::max() / 8)) throw OutOfRange();
    if (!metric_.is_cosine)
      return {(norm * (1 - error_)) - tiny, is_query ? 1.0 : -2.0, 2 * ((norm * error_) + tiny)};
    if (sizeof(Real) < sizeof(double) && norm < 1e-20) throw OutOfRange();  // it may not be zero
    const double inverse = norm > 0 ? 1 / std::sqrt(norm) : 1;
    return {is_query ? 1 - (2 * error_) : 0, is_query ? inverse : -inverse, 2 * error_};
  }

  void load_queries(RowList queries, std::size_t count) {
    panels_.resize((queries.size() + width_ - 1) / width_);
    shortlists_.resize(queries.size());
    query_terms_.clear();
    limits_.assign((panels_.size() * width_) + panel_size<Real>,
                   std::numeric_limits<Real>::infinity());
    for (std::size_t i = 0; i < queries.size(); ++i) shortlists_[i].restart(queries[i], count);
    for (std::size_t first = 0; screens() && first < queries.size(); first += width_) {
      block_.load(queries_.screened,
                  queries.subspan(first, std::min(width_, queries.size() - first)));
      panels_[first / width_].load(block_);
      for (std::int32_t i = 0; i < block_.size(); ++i)
        query_terms_.push_back(terms_of(block_, i, true));
    }
  }

  void screen(RowList picked, std::size_t queries) {
    block_.load(rows_.screened, picked);
    for (std::int32_t i = 0; i < block_.size(); ++i) {
      const Terms terms = terms_of(block_, i, false);
      bases_[i] = static_cast<Real>(terms.base);
      factors_[i] = static_cast<Real>(terms.factor);
      slacks_[i] = terms.slack;
    }
    const PairKernels<Real>& pairs = kernels().pairs<Real>();
    for (std::size_t first = 0; first < queries; first += width_) {
      const Panel<Real>& panel = panels_[first / width_];
      const Matrix<Real> tile{tile_.view().data, panel_size<Real>, block_.size(),
                              panel.values().columns};
      if (metric_.needs_only_dots()) {
        panel.multiply(block_, 0, tile);
      } else {
        pairs.add_powers(block_.rows(0, block_.size()), panel.values(), metric_.power, tile);
      }
      const std::int32_t passed = pairs.sift(
          constant(tile), {bases_.data(), factors_.data(), limits_.data() + first}, places_.data());
      for (const std::uint32_t place : std::span(places_).first(passed)) {
        offer(first + (place % panel_size<Real>), place / panel_size<Real>, tile.data[place]);
      }
    }
  }

  void offer(std::size_t query, std::size_t row, double entry) {
    const Terms& terms = query_terms_[query];
    const double low = terms.base + (terms.factor * (bases_[row] + (factors_[row] * entry)));
    // A power that is too large for a double is screened as the largest that is not.
    const double high =
        low > 1e300 ? infinity : low + terms.slack + slacks_[row] + (3 * error_ * std::abs(low));
    Shortlist& shortlist = shortlists_[query];
    shortlist.offer(block_.picked()[row], low, high, exact_);
    const double limit = (shortlist.limit() - terms.base) / terms.factor;
    limits_[query] = limit < std::numeric_limits<Real>::max() ? static_cast<Real>(limit) + Real{0}
                                                              : std::numeric_limits<Real>::max();
  }

  const Points& rows_;
  const Points& queries_;
  Metric metric_;
  std::size_t width_;
  // Of a screened distance, as a fraction of the squared norms or of itself. Each column adds half
  // an epsilon through the product, and at most a sixteenth through the norms.
  double error_;
  ExactDistances exact_;

  std::vector<Panel<Real>> panels_;
  std::vector<Terms> query_terms_;
  std::vector<Real> limits_;
  std::vector<Shortlist> shortlists_;

  RowBlock<Real> block_;
  std::array<Real, block_rows> bases_{};
  std::array<Real, block_rows> factors_{};
  std::array<double, block_rows> slacks_{};
  Padded<Real> tile_;
  std::vector<std::int32_t> places_;
};

template <class Real>
void search_all(Job& job, const Points& rows, const Points& queries, Metric metric,
                std::size_t count, double* distances, std::int64_t* indices) {
  const std::size_t size = queries.exact.rows();
  const std::int64_t row_count = rows.exact.rows();
  const std::size_t width = Panel<Real>::width_for(queries.screened);
  const double cost = static_cast<double>((size + 16) * row_count) * (rows.exact.row_size() + 8);
  const std::size_t threads = job.threads_for(cost, cost_per_thread);
  const std::size_t panels = (size + width - 1) / width;
  const std::size_t fitting = std::clamp<std::size_t>(
      max_panel_bytes / (width * sizeof(Real) * rows.exact.columns()), 1, max_panels);
  const std::size_t groups =
      std::min(panels, (panels + (fitting * threads) - 1) / (fitting * threads) * threads);
  // With too few queries to go round, the threads share out the rows too.
  const std::size_t shards = groups < threads ? threads : 1;

  std::vector<std::int32_t> all(size);
  std::iota(all.begin(), all.end(), 0);
  std::vector<Neighbor> lists(size * shards * count,
                              {infinity, std::numeric_limits<std::int32_t>::max()});
  std::vector<std::unique_ptr<Searcher<Real>>> searchers(threads);
  const auto queries_of = [&](std::size_t group) {
    constexpr std::size_t line = line_size<Real>;
    const std::size_t lines = (size + line - 1) / line;
    // Whole panels waste no lanes, but a few of them cannot be shared out evenly.
    const auto start_of = [&](std::size_t index) {
      return std::min(size, groups == threads ? lines * index / groups * line
                                              : panels * index / groups * width);
    };
    return RowList(all).subspan(start_of(group), start_of(group + 1) - start_of(group));
  };
  const auto finish = [&](RowList group) {
    for (const std::size_t query : group) {
      const std::span found(lists.data() + (query * shards * count), shards * count);
      std::ranges::sort(found);
      for (std::size_t k = 0; k < count; ++k) {
        if (distances != nullptr) distances[(query * count) + k] = found[k].first;
        indices[(query * count) + k] = found[k].second;
      }
    }
  };
  parallel_for(job, groups * shards, static_cast<int>(threads), [&](std::size_t task, int worker) {
    if (!searchers[worker])
      searchers[worker] = std::make_unique<Searcher<Real>>(rows, queries, metric);
    const RowList group = queries_of(task / shards);
    const std::size_t shard = task % shards;
    searchers[worker]->search(job, group, static_cast<std::int32_t>(row_count * shard / shards),
                              static_cast<std::int32_t>(row_count * (shard + 1) / shards), count,
                              distances != nullptr || shards > 1,
                              lists.data() + (((group[0] * shards) + shard) * count),
                              shards * count);
    if (shards == 1) finish(group);
  });
  if (shards > 1) finish(all);
}

}  // namespace

void find_neighbors(Job& job, const Points& rows, const Points& queries, Metric metric,
                    std::int32_t count, double* distances, std::int64_t* indices) {
  const auto matches = [&](const Features& screened, const Features& exact) {
    return screened.rows() == exact.rows() && screened.columns() == rows.exact.columns() &&
           screened.is_sparse() == rows.exact.is_sparse();
  };
  require(matches(rows.screened, rows.exact) && matches(queries.screened, queries.exact) &&
              matches(queries.exact, queries.exact),
          "X does not match the training rows.");
  require(count > 0 && count <= rows.exact.rows() && metric.power > 0,
          "n_neighbors or p is out of range.");
  if (queries.exact.rows() == 0) return;
  if (metric.needs_only_dots() && !rows.exact.is_sparse()) {
    try {
      Job attempt = job.trial();
      return search_all<float>(attempt, rows, queries, metric, count, distances, indices);
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): doubles go further
    }
  }
  search_all<double>(job, rows, queries, metric, count, distances, indices);
}

}  // namespace hornbeam
