#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "forest/grower.hpp"
#include "tree/model/isolation.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

void register_settings(py::module_& module) {
  py::native_enum<Criterion>(module, "Criterion", "enum.Enum")
      .value("gini", Criterion::gini)
      .value("entropy", Criterion::entropy)
      .value("misclassification", Criterion::misclassification)
      .value("squared_error", Criterion::squared_error)
      .value("absolute_error", Criterion::absolute_error)
      .value("poisson", Criterion::poisson)
      .finalize();
  py::native_enum<Method>(module, "Method", "enum.Enum")
      .value("best", Method::best)
      .value("random", Method::random)
      .value("isolating", Method::isolating)
      .value("gain", Method::gain)
      .value("gain_ratio", Method::gain_ratio)
      .finalize();
  py::native_enum<SearchStrategy>(module, "SearchStrategy", "enum.Enum")
      .value("automatic", SearchStrategy::automatic)
      .value("pairs", SearchStrategy::pairs)
      .value("buckets", SearchStrategy::buckets)
      .finalize();
  py::class_<TreeSettings>(module, "TreeSettings")
      .def(py::init())
      .def_readwrite("criterion", &TreeSettings::criterion)
      .def_readwrite("method", &TreeSettings::method)
      .def_readwrite("strategy", &TreeSettings::strategy)
      .def_readwrite("max_depth", &TreeSettings::max_depth)
      .def_readwrite("max_leaf_nodes", &TreeSettings::max_leaf_nodes)
      .def_readwrite("min_samples_split", &TreeSettings::min_samples_split)
      .def_readwrite("min_samples_leaf", &TreeSettings::min_samples_leaf)
      .def_readwrite("max_features", &TreeSettings::max_features)
      .def_readwrite("min_weight_fraction_leaf", &TreeSettings::min_weight_fraction_leaf)
      .def_readwrite("min_impurity_decrease", &TreeSettings::min_impurity_decrease)
      .def_readwrite("ccp_alpha", &TreeSettings::ccp_alpha)
      .def_readwrite("level_penalty", &TreeSettings::level_penalty)
      .def_readwrite("monotonic_cst", &TreeSettings::monotonic_cst)
      .def_readwrite("class_weights", &TreeSettings::class_weights)
      .def_readwrite("balances_sample", &TreeSettings::balances_sample)
      .def_readwrite("confidence", &TreeSettings::confidence)
      .def_readwrite("confidence_deviations", &TreeSettings::confidence_deviations)
      .def_readwrite("raises_subtrees", &TreeSettings::raises_subtrees);
}

void register_training(py::module_& module) {
  using Counts = std::vector<std::int32_t>;
  module.attr("max_rows") = TrainingSet::max_rows;
  module.attr("max_categories") = TrainingSet::max_categories;
  py::class_<TrainingSet>(module, "TrainingSet")
      .def_static(
          "with_labels",
          [](const Blocks& blocks, const Counts& categories, Method method,
             const Array<std::int32_t>& labels, const Counts& classes, int threads) {
            return run_job(threads, [&, table = table_of(blocks), y = span_of(labels)](Job& job) {
              return TrainingSet(job, table, {needs_of(method), categories}, y, classes);
            });
          },
          "blocks"_a, "categories"_a, "method"_a, "labels"_a, "classes"_a, "threads"_a,
          py::keep_alive<0, 1>())
      .def_static(
          "with_targets",
          [](const Blocks& blocks, const Counts& categories, Method method,
             const Array<double>& targets, std::int32_t outputs, int threads) {
            return run_job(threads, [&, table = table_of(blocks), y = span_of(targets)](Job& job) {
              return TrainingSet(job, table, {needs_of(method), categories}, y, outputs);
            });
          },
          "blocks"_a, "categories"_a, "method"_a, "targets"_a, "outputs"_a, "threads"_a,
          py::keep_alive<0, 1>())
      .def_static(
          "to_isolate",
          [](const Blocks& blocks, const Counts& categories, const Array<std::int32_t>& rows,
             int threads) {
            return run_job(threads, [&, table = table_of(blocks), drawn = span_of(rows)](Job& job) {
              return TrainingSet(job, table, {needs_of(Method::isolating), categories}, drawn);
            });
          },
          "blocks"_a, "categories"_a, "rows"_a, "threads"_a, py::keep_alive<0, 1>());
  py::class_<Sampler>(module, "Sampler")
      .def(py::init(
               [](std::int32_t rows, const py::object& weights, std::int32_t draws, bool replace) {
                 return Sampler(
                     rows, weights.is_none() ? std::span<const double>() : view_of<double>(weights),
                     draws, replace);
               }),
           "rows"_a, "weights"_a, "draws"_a, "replace"_a = true, py::keep_alive<1, 3>())
      .def(
          "draw",
          [](const Sampler& sampler, const Array<std::uint32_t>& seeds) {
            Array<std::int32_t> rows({seeds.size(), py::ssize_t{sampler.draws()}});
            run_job(1, [&, list = span_of(seeds), out = rows.mutable_data()](Job& job) {
              for (std::size_t i = 0; i < list.size(); ++i)
                sampler.draw(job, list[i], out + (i * sampler.draws()));
            });
            return rows;
          },
          "seeds"_a);
  module.def("expected_path_length", expected_path_length, "rows"_a);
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

void register_grower(py::module_& module) {
  py::class_<Grower>(module, "Grower")
      .def(py::init<const TrainingSet&, TreeSettings>(), "data"_a, "settings"_a,
           py::keep_alive<1, 2>())
      .def(
          "grow",
          [](Grower& self, const Sampler& sampler, const Array<std::uint32_t>& seeds,
             const Maybe<std::int32_t>& columns, int threads, const py::object& progress) {
            return run_job(threads, progress,
                           [&, list = span_of(seeds), allowed = span_of(columns)](Job& job) {
                             return self.grow(job, sampler, list, allowed);
                           });
          },
          "sampler"_a, "seeds"_a, "columns"_a, "threads"_a, "progress"_a)
      .def("columns_with_missing",
           [](const Grower& self) { return self.data().columns_with_missing(); })
      .def(
          "grow_one",
          [](Grower& self, const Sampler& sampler, std::uint32_t seed, int threads) {
            Array<std::int64_t> leaves(self.rows());
            Forest grown = run_job(threads, [&, out = leaves.mutable_data()](Job& job) {
              Forest forest = self.grow(job, sampler, {&seed, 1});
              self.find_training_leaves(job, forest, out);
              return forest;
            });
            return py::make_tuple(std::move(grown), leaves);
          },
          "sampler"_a, "seed"_a, "threads"_a);
}

}  // namespace

void register_growing(py::module_& module) {
  register_settings(module);
  register_training(module);
  register_grower(module);
}

}  // namespace hornbeam
