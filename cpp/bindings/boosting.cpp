#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "boosting/booster.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

void register_objective(py::module_& module) {
  using boosting::Objective;
  py::native_enum<Loss>(module, "Loss", "enum.Enum")
      .value("squared_error", Loss::squared_error)
      .value("absolute_error", Loss::absolute_error)
      .value("quantile", Loss::quantile)
      .value("huber", Loss::huber)
      .value("poisson", Loss::poisson)
      .value("gamma", Loss::gamma)
      .value("binomial", Loss::binomial)
      .value("exponential", Loss::exponential)
      .value("multinomial", Loss::multinomial)
      .finalize();
  py::class_<Objective>(module, "Objective")
      .def(py::init([](Loss loss, double parameter, std::int32_t outputs,
                       const Array<double>& targets, const Maybe<double>& weights,
                       const Array<std::uint8_t>& is_held_out, int threads) {
             return run_job(threads, [&, y = span_of(targets), w = span_of(weights),
                                      held = span_of(is_held_out)](Job& job) {
               Objective objective(loss, parameter, outputs, y, w, held);
               objective.refresh(job);
               return objective;
             });
           }),
           "loss"_a, "parameter"_a, "outputs"_a, "targets"_a, "weights"_a, "is_held_out"_a,
           "threads"_a)
      .def_property_readonly("base_scores",
                             [](const Objective& self) { return array_of(self.base_scores()); })
      .def("scores",
           [](const Objective& self) {
             Array<double> scores({self.outputs(), self.rows()});
             for (std::int32_t k = 0; k < self.outputs(); ++k)
               std::copy_n(self.scores(k), self.rows(), scores.mutable_data(k));
             return scores;
           })
      .def(
          "set_scores",
          [](Objective& self, const Array<double>& scores, int threads) {
            require(scores.ndim() == 2 && scores.shape(0) == self.outputs() &&
                        scores.shape(1) == self.rows(),
                    "Expected scores by output and row.");
            for (std::int32_t k = 0; k < self.outputs(); ++k)
              std::copy_n(scores.data(k), self.rows(), self.scores(k));
            run_job(threads, [&](Job& job) { self.refresh(job); });
          },
          "scores"_a, "threads"_a)
      .def(
          "set_derivatives",
          [](Objective& self, const Array<double>& gradients, const Array<double>& hessians) {
            self.set_derivatives(span_of(gradients), span_of(hessians));
          },
          "gradients"_a, "hessians"_a)
      .def(
          "derivatives",
          [](const Objective& self, std::int32_t output) {
            require(output >= 0 && output < self.outputs(), "The output is out of range.");
            Array<double> both({std::ptrdiff_t{2}, self.stride()});
            self.differentiate(output, 0, self.rows(), both.mutable_data(0), both.mutable_data(1));
            return py::object(both[py::make_tuple(py::ellipsis(), py::slice(0, self.rows(), 1))]);
          },
          "output"_a)
      .def(
          "mean_losses",
          [](const Objective& self, int threads) {
            const LossSums means =
                run_job(threads, [&](Job& job) { return self.mean_losses(job); });
            return std::pair(means.training, means.validation);
          },
          "threads"_a);
}

void register_histogram_booster(py::module_& module) {
  using boosting::HistogramBooster;
  using boosting::Settings;
  py::class_<Settings>(module, "BoostingSettings")
      .def(py::init())
      .def_readwrite("learning_rate", &Settings::learning_rate)
      .def_readwrite("max_bins", &Settings::max_bins)
      .def_readwrite("max_leaf_nodes", &Settings::max_leaf_nodes)
      .def_readwrite("max_depth", &Settings::max_depth)
      .def_readwrite("min_samples_leaf", &Settings::min_samples_leaf)
      .def_readwrite("min_hessian", &Settings::min_hessian)
      .def_readwrite("l1_regularization", &Settings::l1_regularization)
      .def_readwrite("l2_regularization", &Settings::l2_regularization)
      .def_readwrite("max_delta_step", &Settings::max_delta_step)
      .def_readwrite("max_leaf_value", &Settings::max_leaf_value)
      .def_readwrite("subsample", &Settings::subsample)
      .def_readwrite("max_features", &Settings::max_features)
      .def_readwrite("monotonic_cst", &Settings::monotonic_cst)
      .def_readwrite("interaction_groups", &Settings::interaction_groups)
      .def_readwrite("seed", &Settings::seed);
  py::class_<HistogramBooster>(module, "HistogramBooster")
      .def(
          py::init([](const std::vector<Blocks>& parts, const std::vector<std::int32_t>& categories,
                      boosting::Objective& objective, const Settings& settings, int threads) {
            std::vector<Table> tables;
            std::ranges::transform(parts, std::back_inserter(tables), table_of);
            return run_job(threads, [&](Job& job) {
              return std::make_unique<HistogramBooster>(job, tables, categories, objective,
                                                        settings);
            });
          }),
          "tables"_a, "categories"_a, "objective"_a, "settings"_a, "threads"_a,
          py::keep_alive<1, 2>(), py::keep_alive<1, 4>())
      .def(
          "boost",
          [](HistogramBooster& self, std::int32_t round, int threads) {
            run_job(threads, [&](Job& job) { self.boost(job, round); });
          },
          "round"_a, "threads"_a)
      .def("forest",
           [](const HistogramBooster& self) {
             require(!self.forest().trees.empty(), "No tree has been grown.");
             return self.forest();
           })
      .def("gain_roots", [](const HistogramBooster& self) { return array_of(self.gain_roots()); });
}

}  // namespace

void register_boosting(py::module_& module) {
  register_objective(module);
  register_histogram_booster(module);
}

}  // namespace hornbeam
