// Nearest neighbours and naive Bayes.

#include "bayes/naive_bayes.hpp"
#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "neighbors/kd_tree.hpp"
#include "neighbors/search.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

py::tuple neighbors(const Features& rows, const Features& screened_rows, const Features& queries,
                    const Features& screened_queries, double power, bool is_cosine,
                    std::int32_t count, int threads) {
  Array<double> distances({queries.rows(), count});
  Array<std::int64_t> indices({queries.rows(), count});
  run_job(threads, [&, near = distances.mutable_data(), which = indices.mutable_data()](Job& job) {
    find_neighbors(job, {rows, screened_rows}, {queries, screened_queries}, {power, is_cosine},
                   count, near, which);
  });
  return py::make_tuple(distances, indices);
}

py::object neighbors_in_tree(const KdTree& tree, const Features& queries, std::int32_t count,
                             int threads) {
  Array<double> distances({queries.rows(), count});
  Array<std::int64_t> indices({queries.rows(), count});
  const bool is_found =
      run_job(threads, [&, near = distances.mutable_data(), which = indices.mutable_data()](
                           Job& job) { return tree.find(job, queries, count, near, which); });
  if (!is_found) return py::none();
  return py::make_tuple(distances, indices);
}

py::tuple moments(const Blocks& blocks, const Array<std::int32_t>& labels,
                  const Maybe<double>& weights, std::int32_t classes, int threads) {
  const ClassMoments found =
      run_job(threads, [&, table = table_of(blocks), y = span_of(labels), own = span_of(weights)](
                           Job& job) { return class_moments(job, table, y, own, classes); });
  return py::make_tuple(array_of(found.weights), array_of(found.means), array_of(found.squares));
}

Array<double> likelihoods(const Blocks& blocks, std::int32_t classes, const Array<double>& peaks,
                          const Array<double>& means, const Array<double>& factors,
                          const Array<std::int32_t>& levels, const Array<double>& log_shares,
                          int threads) {
  const Table table = table_of(blocks);
  const Likelihoods model{classes,          span_of(peaks),  span_of(means),
                          span_of(factors), span_of(levels), span_of(log_shares)};
  Array<double> sums({table.rows, std::int64_t{classes}});
  run_job(threads,
          [&, out = sums.mutable_data()](Job& job) { log_likelihoods(job, table, model, out); });
  return sums;
}

}  // namespace

void register_instances(py::module_& module) {
  module.def("find_neighbors", neighbors, "rows"_a, "screened_rows"_a, "queries"_a,
             "screened_queries"_a, "power"_a, "is_cosine"_a, "count"_a, "threads"_a);
  py::class_<KdTree>(module, "KdTree")
      .def(py::init([](const Features& rows, double power, int threads) {
             return run_job(threads, [&](Job& job) { return KdTree(job, rows, power); });
           }),
           "rows"_a, "power"_a, "threads"_a)
      .def("find", neighbors_in_tree, "queries"_a, "count"_a, "threads"_a);
  module.def("class_moments", moments, "blocks"_a, "labels"_a, "weights"_a, "classes"_a,
             "threads"_a);
  module.def("log_likelihoods", likelihoods, "blocks"_a, "classes"_a, "peaks"_a, "means"_a,
             "factors"_a, "levels"_a, "log_shares"_a, "threads"_a);
}

}  // namespace hornbeam
