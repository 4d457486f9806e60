#include "bayes/counts.hpp"
#include "bayes/naive_bayes.hpp"
#include "bindings/convert.hpp"
#include "bindings/families.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

py::tuple moments(const Blocks& blocks, const Array<std::int32_t>& labels,
                  const Maybe<double>& weights, std::int32_t classes, int threads) {
  const Table table = table_of(blocks);
  const LabelledRows rows{span_of(labels), span_of(weights), classes};
  const auto found = run_job(threads, [&](Job& job) { return class_moments(job, table, rows); });
  return py::make_tuple(array_of(found.weights), array_of(found.means), array_of(found.squares));
}

py::list categories(const Blocks& blocks, const Array<std::int32_t>& sizes,
                    const Array<std::int32_t>& labels, const Maybe<double>& weights,
                    std::int32_t classes, int threads) {
  const Table table = table_of(blocks);
  const LabelledRows rows{span_of(labels), span_of(weights), classes};
  const auto counts = run_job(threads, [&, by_column = span_of(sizes)](Job& job) {
    return count_categories(job, table, by_column, rows);
  });
  py::list arrays;
  for (const std::vector<double>& column : counts) arrays.append(array_of(column));
  return arrays;
}

Array<double> features(const Blocks& blocks, const Array<std::int32_t>& labels,
                       const Maybe<double>& weights, std::int32_t classes) {
  const Table table = table_of(blocks);
  const LabelledRows rows{span_of(labels), span_of(weights), classes};
  require(classes > 0, "Expected at least one class.");
  Array<double> sums({classes, table.columns});
  run_job(1, [&, out = std::span(sums.mutable_data(), sums.size())](Job& job) {
    sum_by_class(job, table, rows, out);
  });
  return sums;
}

Array<double> likelihoods(const Blocks& blocks, std::int32_t classes, const Array<double>& peaks,
                          const Array<double>& means, const Array<double>& factors,
                          const Array<std::int32_t>& categories,
                          const Array<double>& log_probabilities, int threads) {
  const Table table = table_of(blocks);
  const Likelihoods model{classes,          span_of(peaks),      span_of(means),
                          span_of(factors), span_of(categories), span_of(log_probabilities)};
  Array<double> sums({table.rows, std::int64_t{classes}});
  run_job(threads,
          [&, out = sums.mutable_data()](Job& job) { log_likelihoods(job, table, model, out); });
  return sums;
}

}  // namespace

void register_bayes(py::module_& module) {
  module.def("class_moments", moments, "blocks"_a, "labels"_a, "weights"_a, "classes"_a,
             "threads"_a);
  module.def("count_categories", categories, "blocks"_a, "sizes"_a, "labels"_a, "weights"_a,
             "classes"_a, "threads"_a);
  module.def(
      "are_counts",
      [](const Blocks& blocks, int threads) {
        return run_job(threads,
                       [table = table_of(blocks)](Job& job) { return are_counts(job, table); });
      },
      "blocks"_a, "threads"_a);
  module.def("sum_by_class", features, "blocks"_a, "labels"_a, "weights"_a, "classes"_a);
  module.def("log_likelihoods", likelihoods, "blocks"_a, "classes"_a, "peaks"_a, "means"_a,
             "factors"_a, "categories"_a, "log_probabilities"_a, "threads"_a);
}

}  // namespace hornbeam
