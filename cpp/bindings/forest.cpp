#include "serving/forest.hpp"

#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/forest_state.hpp"
#include "core/parallel.hpp"
#include "forest/permutation.hpp"
#include "serving/predict.hpp"
#include "serving/quantiles.hpp"
#include "serving/shap.hpp"
#include "tree/model/describe.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

Voting voting_of(bool hard) { return hard ? Voting::hard : Voting::soft; }

Forest join(const std::vector<const Forest*>& parts) {
  require(!parts.empty(), "A forest needs at least one tree.");
  Forest forest;
  for (const Forest* part : parts) {
    require(part != nullptr && (forest.trees.empty() || part->task == forest.task),
            "A forest's trees must have the same columns, categories, classes and criterion.");
    forest.task = part->task;
    forest.trees.insert(forest.trees.end(), part->trees.begin(), part->trees.end());
  }
  return forest;
}

Array<double> tallies_for(const Forest& forest, const Table& table) {
  return Array<double>({table.rows, std::int64_t{forest.task.width()}});
}

Array<double> tally_rows(const Forest& forest, const Blocks& blocks, bool hard, int threads,
                         const Maybe<double>& weights) {
  const Table table = table_of(blocks);
  Array<double> tallies = tallies_for(forest, table);
  double* out = tallies.mutable_data();
  run_job(threads, [&, own = span_of(weights)](Job& job) {
    tally(job, forest, table, voting_of(hard), own, out);
  });
  return tallies;
}

Array<double> mean_tallies(const Forest& forest, const Blocks& blocks, bool hard, int threads) {
  Array<double> tallies = tally_rows(forest, blocks, hard, threads, {});
  const auto trees = static_cast<double>(forest.trees.size());
  for (double& own : std::span(tallies.mutable_data(), trees > 1 ? tallies.size() : 0))
    own /= trees;
  return tallies;
}

py::tuple tally_undrawn_rows(const Forest& forest, const Blocks& blocks, bool hard,
                             const Sampler& sampler, const Array<std::uint32_t>& seeds,
                             int threads) {
  const Table table = table_of(blocks);
  Array<double> tallies = tallies_for(forest, table);
  Array<std::int64_t> voters(table.rows);
  run_job(threads, [&, list = span_of(seeds), out = tallies.mutable_data(),
                    counts = voters.mutable_data()](Job& job) {
    tally_out_of_bag(job, forest, table, voting_of(hard), sampler, list, out, counts);
  });
  return py::make_tuple(tallies, voters);
}

// Rows by trees.
template <class T, auto Find>
Array<T> read_leaves(const Forest& forest, const Blocks& blocks, int threads) {
  const Table table = table_of(blocks);
  Array<T> found({table.rows, static_cast<std::int64_t>(forest.trees.size())});
  run_job(threads, [&, out = found.mutable_data()](Job& job) { Find(job, forest, table, out); });
  return found;
}

Array<double> shap_of_rows(const Forest& forest, const Blocks& blocks, int threads) {
  const Table table = table_of(blocks);
  Array<double> values(
      {table.rows, std::int64_t{table.columns}, std::int64_t{forest.task.width()}});
  run_job(threads,
          [&, out = values.mutable_data()](Job& job) { shap_values(job, forest, table, out); });
  return values;
}

Array<double> loss_rises(const Forest& forest, const Blocks& blocks, const Array<double>& targets,
                         const Maybe<double>& weights, const Sampler& sampler,
                         const Array<std::uint32_t>& seeds, int threads) {
  Array<double> rises(
      {static_cast<std::int64_t>(forest.trees.size()), std::int64_t{forest.task.columns}});
  run_job(threads, [&, table = table_of(blocks), y = span_of(targets), own = span_of(weights),
                    list = span_of(seeds), out = rises.mutable_data()](Job& job) {
    permutation_importances(job, forest, table, y, own, sampler, list, out);
  });
  return rises;
}

Array<double> importances(const Forest& forest, int threads) {
  const std::int64_t columns = forest.task.columns;
  Array<double> by_tree({static_cast<std::int64_t>(forest.trees.size()), columns});
  run_job(threads, [&, out = by_tree.mutable_data()](Job& job) {
    parallel_for(job, forest.trees.size(), threads, [&](std::size_t i, int /*worker*/) {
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
                [all = span_of(values), own = span_of(weights),
                 out = medians.mutable_data()](Job& job) { weighted_medians(job, all, own, out); });
        return medians;
      },
      "values"_a, "weights"_a, "threads"_a);
  py::class_<LeafTargets>(module, "LeafTargets")
      .def(py::init([](const Array<std::int32_t>& leaves, const Array<double>& targets,
                       const Maybe<double>& weights, int threads) {
             return run_job(threads,
                            [all = span_of(leaves), y = span_of(targets), own = span_of(weights)](
                                Job& job) { return LeafTargets(job, all, y, own); });
           }),
           "leaves"_a, "targets"_a, "weights"_a, "threads"_a)
      .def(
          "predict",
          [](const LeafTargets& self, const Array<std::int64_t>& leaves,
             const Array<double>& fractions, int threads) {
            Array<double> quantiles(
                {leaves.size() / static_cast<py::ssize_t>(self.trees()), fractions.size()});
            run_job(threads, [&, all = span_of(leaves), own = span_of(fractions),
                              out = quantiles.mutable_data()](Job& job) {
              self.predict(job, all, own, out);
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
      .def_property_readonly("largest_tree",
                             [](const Forest& self) {
                               return std::ranges::max(self.trees, {}, &PackedTree::size)->size();
                             })
      .def("__len__", [](const Forest& self) { return self.trees.size(); })
      .def(
          "tree",
          [](const Forest& self, std::size_t index) {
            return Forest{self.task, {self.trees.at(index)}};
          },
          "index"_a)
      .def("tally", tally_rows, "blocks"_a, "hard"_a, "threads"_a, "weights"_a = py::none())
      .def("mean_tallies", mean_tallies)
      .def("tally_out_of_bag", tally_undrawn_rows, "blocks"_a, "hard"_a, "sampler"_a, "seeds"_a,
           "threads"_a)
      .def("leaves", read_leaves<std::int64_t, find_leaves>, "blocks"_a, "threads"_a)
      .def("means", read_leaves<double, find_means>, "blocks"_a, "threads"_a)
      .def("shap_values", shap_of_rows, "blocks"_a, "threads"_a)
      .def("loss_rises", loss_rises, "blocks"_a, "targets"_a, "weights"_a, "sampler"_a, "seeds"_a,
           "threads"_a)
      .def("importances", importances, "threads"_a);
}

}  // namespace hornbeam
