#include "serving/forest.hpp"

#include <pybind11/stl.h>

#include <cmath>
#include <iterator>
#include <string_view>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/forest_state.hpp"
#include "core/parallel.hpp"
#include "forest/out_of_bag.hpp"
#include "forest/partial_dependence.hpp"
#include "serving/predict.hpp"
#include "serving/quantiles.hpp"
#include "serving/shap.hpp"
#include "tree/model/describe.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

// From Python's TreeEnsemble, a tuple whose first fields are those of an Ensemble.
Ensemble ensemble_of(const py::tuple& fields) {
  const auto numbers = [](const py::object& array) {
    return array.is_none() ? std::span<const double>() : view_of<double>(array);
  };
  return {fields[0].cast<const Forest&>(),
          numbers(fields[1]),
          numbers(fields[2]),
          fields[3].cast<std::string_view>() == "mean",
          fields[4].cast<bool>(),
          fields[5].cast<bool>()};
}

Forest join(const std::vector<const Forest*>& parts) {
  require(!parts.empty(), "A forest needs at least one tree.");
  Forest forest;
  for (const Forest* part : parts) {
    require(part != nullptr && (forest.size() == 0 || part->task == forest.task),
            "A forest's trees must have the same columns, categories, classes and criterion.");
    forest.task = part->task;
    std::ranges::copy(part->trees, std::back_inserter(forest.trees));
    std::ranges::copy(part->multiway_trees, std::back_inserter(forest.multiway_trees));
  }
  return forest;
}

Forest one_tree(const Forest& forest, std::size_t index) {
  if (forest.task.multiway) return {forest.task, {}, {forest.multiway_trees.at(index)}};
  return {forest.task, {forest.trees.at(index)}};
}

std::size_t largest_tree(const Forest& forest) {
  std::size_t nodes = 0;
  for (std::size_t i = 0; i < forest.size(); ++i) nodes = std::max(nodes, forest.nodes_in(i));
  return nodes;
}

// Returns an array with an entry of the given shape for each row, once fill(job, ...) has written
// it.
template <class T, class Fill, class... Sizes>
Array<T> by_row(const Ensemble& ensemble, const Table& table, int threads, const Fill& fill,
                Sizes... shape) {
  Array<T> found(std::vector<py::ssize_t>{table.rows, static_cast<py::ssize_t>(shape)...});
  run_job(threads, [&, out = found.mutable_data()](Job& job) { fill(job, ensemble, table, out); });
  return found;
}

// The arguments of a prediction. Python is asked for the threads only if they could help.
struct Query {
  Query(const py::tuple& fields, const Blocks& blocks)
      : ensemble(ensemble_of(fields)),
        table(table_of(blocks)),
        threads(may_use_threads(ensemble.forest, table) ? fields.attr("threads")().cast<int>()
                                                        : 1) {}

  template <class T, class Fill, class... Sizes>
  [[nodiscard]] Array<T> answer(const Fill& fill, Sizes... shape) const {
    return by_row<T>(ensemble, table, threads, fill, shape...);
  }

  Ensemble ensemble;
  Table table;
  int threads;
};

Array<double> ensemble_scores(const py::tuple& fields, const Blocks& blocks) {
  const Query query(fields, blocks);
  const auto fill = [](auto&&... arguments) { predict_scores(arguments...); };
  return query.answer<double>(fill, query.ensemble.width());
}

Array<std::int64_t> ensemble_classes(const py::tuple& fields, const Blocks& blocks,
                                     const std::vector<std::int32_t>& class_counts) {
  const auto fill = [&](Job& job, const Ensemble& ensemble, const Table& table, std::int64_t* out) {
    predict_classes(job, ensemble, table, class_counts, out);
  };
  const Query query(fields, blocks);
  if (class_counts.size() == 1) return query.answer<std::int64_t>(fill);
  return query.answer<std::int64_t>(fill, class_counts.size());
}

template <class T, auto Find>
Array<T> by_row_and_tree(const py::tuple& fields, const Blocks& blocks) {
  const Query query(fields, blocks);
  return query.answer<T>(Find, query.ensemble.forest.size());
}

// Rows by two classes, from one column of the second's log odds.
Array<double> logistic(const py::array& scores) {
  require(py::isinstance<Array<double>>(scores) && scores.ndim() == 2 && scores.shape(1) == 1,
          "Expected one column of scores.");
  Array<double> probabilities({scores.shape(0), py::ssize_t{2}});
  double* out = probabilities.mutable_data();
  for (const double score : std::span(static_cast<const double*>(scores.data()), scores.size())) {
    const double odds = std::exp(-std::abs(score));  // of the less likely class
    const std::size_t likelier = score > 0 ? 1 : 0;
    out[likelier] = 1 / (1 + odds);
    out[1 - likelier] = odds / (1 + odds);
    out += 2;
  }
  return probabilities;
}

Array<double> ensemble_shap_values(const py::tuple& fields, const Blocks& blocks, int threads) {
  const Ensemble ensemble = ensemble_of(fields);
  return by_row<double>(ensemble, table_of(blocks), threads, shap_values,
                        ensemble.forest.task.columns, ensemble.width());
}

py::tuple out_of_bag_scores(const py::tuple& fields, const Blocks& blocks, const Sampler& sampler,
                            const Array<std::uint32_t>& seeds, int threads) {
  const Ensemble ensemble = ensemble_of(fields);
  Array<std::int64_t> voters(sampler.rows());
  const auto fill = [&, list = span_of(seeds), counts = voters.mutable_data()](
                        Job& job, const Ensemble& /*ensemble*/, const Table& table, double* out) {
    predict_out_of_bag(job, ensemble, table, sampler, list, out, counts);
  };
  return py::make_tuple(by_row<double>(ensemble, table_of(blocks), threads, fill, ensemble.width()),
                        voters);
}

Array<double> loss_rises(const Forest& forest, const Blocks& blocks, const Array<double>& targets,
                         const Maybe<double>& weights, const Sampler& sampler,
                         const Array<std::uint32_t>& seeds, int threads) {
  Array<double> rises(
      {static_cast<std::int64_t>(forest.size()), std::int64_t{forest.task.columns}});
  run_job(threads, [&, table = table_of(blocks), y = span_of(targets), w = span_of(weights),
                    list = span_of(seeds), out = rises.mutable_data()](Job& job) {
    permutation_importances(job, forest, table, y, w, sampler, list, out);
  });
  return rises;
}

Array<double> dependence_sums(const Forest& forest, const Blocks& blocks,
                              const Array<std::int32_t>& places) {
  const Table grid = table_of(blocks);
  Array<double> sums({grid.rows, std::int64_t{forest.task.width()}});
  run_job(1, [&, list = span_of(places), out = sums.mutable_data()](Job& job) {
    partial_dependence(job, forest, grid, list, out);
  });
  return sums;
}

Array<double> importances(const Forest& forest, int threads) {
  const std::int64_t columns = forest.task.columns;
  Array<double> by_tree({static_cast<std::int64_t>(forest.size()), columns});
  run_job(threads, [&, out = by_tree.mutable_data()](Job& job) {
    parallel_for(job, forest.size(), threads, [&](std::size_t i, int /*worker*/) {
      const Description nodes = describe(job, forest.linked(i), nullptr);
      std::copy(nodes.importances.begin(), nodes.importances.end(), out + (i * columns));
    });
  });
  return by_tree;
}

void register_task(py::module_& module) {
  py::class_<Task>(module, "Task")
      .def(py::init<std::int32_t, std::int32_t, Criterion, std::int32_t, bool,
                    std::vector<std::int32_t>>(),
           "columns"_a, "classes"_a, "criterion"_a, "outputs"_a, "multiway"_a, "categories"_a)
      .def_readonly("columns", &Task::columns)
      .def_readonly("classes", &Task::classes)
      .def_readonly("criterion", &Task::criterion)
      .def_readonly("outputs", &Task::outputs)
      .def_readonly("multiway", &Task::multiway)
      .def_readonly("categories", &Task::categories);
}

void register_quantiles(py::module_& module) {
  module.def(
      "weighted_medians",
      [](const Array<double>& values, const Array<double>& weights, int threads) {
        Array<double> medians(values.size() / std::max<py::ssize_t>(weights.size(), 1));
        run_job(threads,
                [all = span_of(values), w = span_of(weights),
                 out = medians.mutable_data()](Job& job) { weighted_medians(job, all, w, out); });
        return medians;
      },
      "values"_a, "weights"_a, "threads"_a);
  py::class_<RunningMedians>(module, "RunningMedians")
      .def(py::init<std::size_t>(), "rows"_a)
      .def(
          "add",
          [](RunningMedians& self, const Array<double>& values, double weight, int threads) {
            Array<double> medians(values.size());
            run_job(threads, [&, all = span_of(values), out = medians.mutable_data()](Job& job) {
              self.add(job, all, weight, out);
            });
            return medians;
          },
          "values"_a, "weight"_a, "threads"_a);
  py::class_<LeafTargets>(module, "LeafTargets")
      .def(py::init([](const Array<std::int32_t>& leaves, const Array<double>& targets,
                       const Maybe<double>& weights, int threads) {
             return run_job(
                 threads, [all = span_of(leaves), y = span_of(targets),
                           w = span_of(weights)](Job& job) { return LeafTargets(job, all, y, w); });
           }),
           "leaves"_a, "targets"_a, "weights"_a, "threads"_a)
      .def(
          "predict",
          [](const LeafTargets& self, const Array<std::int64_t>& leaves,
             const Array<double>& fractions, int threads) {
            Array<double> quantiles(
                {leaves.size() / static_cast<py::ssize_t>(self.trees()), fractions.size()});
            run_job(threads, [&, all = span_of(leaves), wanted = span_of(fractions),
                              out = quantiles.mutable_data()](Job& job) {
              self.predict(job, all, wanted, out);
            });
            return quantiles;
          },
          "leaves"_a, "fractions"_a, "threads"_a);
}

}  // namespace

void register_forest(py::module_& module) {
  register_task(module);
  register_quantiles(module);
  py::class_<Forest>(module, "Forest")
      .def_static("join", join, "parts"_a)
      .def_static("from_arrays", forest_from_arrays, "task"_a, "arrays"_a, "threads"_a)
      .def("to_arrays", forest_to_arrays, "threads"_a)
      .def_readonly("task", &Forest::task)
      .def_property_readonly("largest_tree", largest_tree)
      .def("__len__", &Forest::size)
      .def("tree", one_tree, "index"_a)
      .def("loss_rises", loss_rises, "blocks"_a, "targets"_a, "weights"_a, "sampler"_a, "seeds"_a,
           "threads"_a)
      .def("partial_dependence", dependence_sums, "grid"_a, "places"_a)
      .def("importances", importances, "threads"_a);
  module.def("ensemble_scores", ensemble_scores);
  module.def("ensemble_classes", ensemble_classes);
  module.def("ensemble_leaves", by_row_and_tree<std::int64_t, find_leaves>);
  module.def("ensemble_leaf_values", by_row_and_tree<double, find_leaf_values>);
  module.def("ensemble_shap_values", ensemble_shap_values);
  module.def("logistic", logistic);
  module.def("out_of_bag_scores", out_of_bag_scores);
}

}  // namespace hornbeam
