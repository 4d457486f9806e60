#include "forest/forest.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/forest_state.hpp"
#include "core/parallel.hpp"
#include "forest/predict.hpp"
#include "tree/describe.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

Voting voting_of(bool hard) { return hard ? Voting::hard : Voting::soft; }

void register_settings(py::module_& module) {
  py::native_enum<Criterion>(module, "Criterion", "enum.Enum")
      .value("gini", Criterion::gini)
      .value("entropy", Criterion::entropy)
      .value("misclassification", Criterion::misclassification)
      .value("squared_error", Criterion::squared_error)
      .finalize();
  py::native_enum<SearchStrategy>(module, "SearchStrategy", "enum.Enum")
      .value("automatic", SearchStrategy::automatic)
      .value("pairs", SearchStrategy::pairs)
      .value("buckets", SearchStrategy::buckets)
      .finalize();
  py::class_<TreeSettings>(module, "TreeSettings")
      .def(py::init<Criterion, std::int32_t, std::int32_t, std::int32_t, std::int32_t, double,
                    double, SearchStrategy>(),
           py::kw_only(), "criterion"_a, "max_depth"_a, "min_samples_split"_a, "min_samples_leaf"_a,
           "max_features"_a, "min_weight_fraction_leaf"_a, "min_impurity_decrease"_a, "strategy"_a);
}

void register_training(py::module_& module) {
  module.attr("max_rows") = TrainingSet::max_rows;
  py::class_<TrainingSet>(module, "TrainingSet")
      .def_static(
          "with_labels",
          [](const Blocks& blocks, const Array<std::int32_t>& labels, std::int32_t classes,
             int threads) {
            return run_job(threads, [table = table_of(blocks), y = span_of(labels), classes](
                                        Job& job) { return TrainingSet(job, table, y, classes); });
          },
          "blocks"_a, "labels"_a, "classes"_a, "threads"_a, py::keep_alive<0, 1>())
      .def_static(
          "with_targets",
          [](const Blocks& blocks, const Array<double>& targets, int threads) {
            return run_job(threads, [table = table_of(blocks), y = span_of(targets)](Job& job) {
              return TrainingSet(job, table, y);
            });
          },
          "blocks"_a, "targets"_a, "threads"_a, py::keep_alive<0, 1>());
  py::class_<Sampler>(module, "Sampler")
      .def(py::init([](std::int32_t rows, const Maybe<double>& weights, std::int32_t draws) {
             return Sampler(rows, span_of(weights), draws);
           }),
           "rows"_a, "weights"_a, "draws"_a)
      .def(
          "counts",
          [](const Sampler& sampler, std::uint32_t seed) {
            Array<std::int32_t> counts(sampler.rows());
            run_job(1,
                    [&, out = counts.mutable_data()](Job& job) { sampler.count(job, seed, out); });
            return counts;
          },
          "seed"_a);
  module.def(
      "tree_seeds",
      [](std::uint32_t seed, std::uint32_t count) {
        Array<std::uint32_t> seeds(count);
        Random random(seed);
        std::generate_n(seeds.mutable_data(), count, [&] { return random.next() >> 32; });
        return seeds;
      },
      "seed"_a, "count"_a);
}

Forest grow(const TrainingSet& data, const Sampler& sampler, const TreeSettings& settings,
            const Array<std::uint32_t>& seeds, int threads, const py::object& progress) {
  return run_job(threads, progress, [&, list = span_of(seeds)](Job& job) {
    return grow_forest(job, data, sampler, settings, list);
  });
}

Forest join(const std::vector<const Forest*>& parts) {
  require(!parts.empty(), "A forest needs at least one tree.");
  Forest forest;
  for (const Forest* part : parts) {
    require(part != nullptr && (forest.trees.empty() || part->task == forest.task),
            "A forest's trees must have the same columns, classes and criterion.");
    forest.task = part->task;
    forest.trees.insert(forest.trees.end(), part->trees.begin(), part->trees.end());
  }
  return forest;
}

Array<double> tallies_for(const Forest& forest, const Table& table) {
  return Array<double>({table.rows, std::int64_t{tally_width(forest.task)}});
}

Array<double> tally_rows(const Forest& forest, const Blocks& blocks, bool hard, int threads) {
  const Table table = table_of(blocks);
  Array<double> tallies = tallies_for(forest, table);
  double* out = tallies.mutable_data();
  run_job(threads, [&](Job& job) { tally(job, forest, table, voting_of(hard), out); });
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

Array<std::int64_t> leaves_of_rows(const Forest& forest, const Blocks& blocks, int threads) {
  const Table table = table_of(blocks);
  Array<std::int64_t> leaves({table.rows, static_cast<std::int64_t>(forest.trees.size())});
  std::int64_t* out = leaves.mutable_data();
  run_job(threads, [&](Job& job) { find_leaves(job, forest, table, out); });
  return leaves;
}

Description describe_first(const Forest& forest, double* values) {
  return run_job(
      1, [&](Job& job) { return describe(job, forest.trees[0]->unpack(), forest.task, values); });
}

py::dict first_tree_nodes(const Forest& forest) {
  const Description nodes = describe_first(forest, nullptr);
  return py::dict("children_left"_a = array_of(nodes.left),
                  "children_right"_a = array_of(nodes.right), "feature"_a = array_of(nodes.columns),
                  "threshold"_a = array_of(nodes.thresholds),
                  "missing_go_to_left"_a = array_of(nodes.missing_left),
                  "n_node_samples"_a = array_of(nodes.rows),
                  "weighted_n_node_samples"_a = array_of(nodes.weights),
                  "impurity"_a = array_of(nodes.impurities), "max_depth"_a = nodes.depth);
}

Array<double> first_tree_values(const Forest& forest) {
  Array<double> values(
      {static_cast<std::int64_t>(forest.trees[0]->size()), std::int64_t{tally_width(forest.task)}});
  describe_first(forest, values.mutable_data());
  return values;
}

Array<double> importances(const Forest& forest, int threads) {
  const std::int64_t columns = forest.task.columns;
  Array<double> by_tree({static_cast<std::int64_t>(forest.trees.size()), columns});
  run_job(threads, [&, out = by_tree.mutable_data()](Job& job) {
    parallel_for(job, forest.trees.size(), threads, [&](std::size_t i, int /*worker*/) {
      const Description nodes = describe(job, forest.trees[i]->unpack(), forest.task, nullptr);
      std::copy(nodes.importances.begin(), nodes.importances.end(), out + (i * columns));
    });
  });
  return by_tree;
}

}  // namespace

void register_forest(py::module_& module) {
  register_settings(module);
  register_training(module);
  py::class_<Forest>(module, "Forest")
      .def_static("grow", grow, "data"_a, "sampler"_a, "settings"_a, "seeds"_a, "threads"_a,
                  "progress"_a)
      .def_static("join", join, "parts"_a)
      .def_static(
          "from_arrays",
          [](std::int32_t columns, std::int32_t classes, Criterion criterion,
             const py::dict& arrays, int threads) {
            return forest_from_arrays({columns, classes, criterion}, arrays, threads);
          },
          "columns"_a, "classes"_a, "criterion"_a, "arrays"_a, "threads"_a)
      .def("to_arrays", forest_to_arrays, "threads"_a)
      .def_property_readonly("columns", [](const Forest& self) { return self.task.columns; })
      .def_property_readonly("classes", [](const Forest& self) { return self.task.classes; })
      .def_property_readonly("criterion", [](const Forest& self) { return self.task.criterion; })
      .def("__len__", [](const Forest& self) { return self.trees.size(); })
      .def(
          "tree",
          [](const Forest& self, std::size_t index) {
            return Forest{self.task, {self.trees.at(index)}};
          },
          "index"_a)
      .def("tally", tally_rows, "blocks"_a, "hard"_a, "threads"_a)
      .def("tally_out_of_bag", tally_undrawn_rows, "blocks"_a, "hard"_a, "sampler"_a, "seeds"_a,
           "threads"_a)
      .def("leaves", leaves_of_rows, "blocks"_a, "threads"_a)
      .def("first_tree_nodes", first_tree_nodes)
      .def("first_tree_values", first_tree_values)
      .def("importances", importances, "threads"_a);
}

}  // namespace hornbeam
