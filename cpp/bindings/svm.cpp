#include <pybind11/native_enum.h>

#include <numeric>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/predict_rows.hpp"
#include "svm/one_vs_one.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

// `Target` is a class's size for a classifier, and a row's target for a regressor.
template <class Target, auto FitSingle, auto FitDouble>
py::tuple fit(const Features& features, const Array<std::int32_t>& rows,
              const Array<Target>& targets, const Array<double>& bounds,
              const SolverSettings& settings, bool single, int threads,
              const py::object& progress) {
  const Machines machines =
      run_job(threads, progress,
              [&, picked = span_of(rows), y = span_of(targets), costs = span_of(bounds)](Job& job) {
                return (single ? FitSingle : FitDouble)(job, features, picked, y, costs, settings);
              });
  return py::make_tuple(array_of(machines.coefficients), array_of(machines.intercepts),
                        array_of(machines.steps), machines.converged);
}

template <class Real>
void register_predictor(py::module_& module, const char* name) {
  using Predictor = MachinePredictor<Real>;
  py::class_<Predictor>(module, name)
      .def(py::init([](const Features& features, const Array<std::int32_t>& supports,
                       const Array<std::int32_t>& class_sizes, const Array<double>& coefficients,
                       const Array<double>& intercepts, const KernelFunction& function) {
             return std::make_unique<Predictor>(features, span_of(supports), span_of(class_sizes),
                                                span_of(coefficients), span_of(intercepts),
                                                function);
           }),
           "features"_a, "supports"_a, "class_sizes"_a, "coefficients"_a, "intercepts"_a,
           "function"_a, py::keep_alive<1, 2>())
      .def(
          "decide",
          [](const Predictor& self, py::handle queries, int threads,
             const Maybe<std::int32_t>& rows, const Maybe<double>& centres,
             const Maybe<double>& factors) {
            const Source source(queries, centres, factors);
            std::vector<std::int32_t> all(rows ? 0 : source.features().rows());
            std::iota(all.begin(), all.end(), 0);
            const RowList picked = rows ? span_of(rows) : all;
            Array<double> values({std::ssize(picked), static_cast<py::ssize_t>(self.pairs())});
            run_job(threads, [&, out = values.mutable_data()](Job& job) {
              self.decide(job, source.features(), picked, out);
            });
            return values;
          },
          "queries"_a, "threads"_a, "rows"_a, "centres"_a = py::none(), "factors"_a = py::none());
}

Array<double> wins(const Array<double>& values, std::int32_t classes, bool nudged) {
  const py::ssize_t pairs = py::ssize_t{classes} * (classes - 1) / 2;
  require(classes > 1 && values.size() % pairs == 0,
          "The values are of another number of classes.");
  Array<double> scores({values.size() / pairs, py::ssize_t{classes}});
  count_wins(span_of(values), classes, nudged, scores.mutable_data());
  return scores;
}

}  // namespace

void register_svm(py::module_& module) {
  py::native_enum<KernelKind>(module, "KernelKind", "enum.Enum")
      .value("linear", KernelKind::linear)
      .value("rbf", KernelKind::rbf)
      .value("poly", KernelKind::poly)
      .value("sigmoid", KernelKind::sigmoid)
      .value("precomputed", KernelKind::precomputed)
      .finalize();
  py::class_<KernelFunction>(module, "KernelFunction")
      .def(py::init<KernelKind, double, double, std::int32_t>(), "kind"_a, "gamma"_a, "coef0"_a,
           "degree"_a);
  py::class_<SolverSettings>(module, "SolverSettings")
      .def(py::init<KernelFunction, double, std::int64_t, double, bool, double>(), "function"_a,
           py::kw_only(), "tolerance"_a, "max_steps"_a, "cache_bytes"_a, "shrinks"_a,
           "epsilon"_a = 0);
  module.def("fit_machines", fit<std::int32_t, fit_machines<float>, fit_machines<double>>,
             "features"_a, "rows"_a, "class_sizes"_a, "bounds"_a, "settings"_a, "single"_a,
             "threads"_a, "progress"_a);
  module.def("fit_regressor", fit<double, fit_regressor<float>, fit_regressor<double>>,
             "features"_a, "rows"_a, "targets"_a, "bounds"_a, "settings"_a, "single"_a, "threads"_a,
             "progress"_a);
  register_predictor<float>(module, "MachinePredictor32");
  register_predictor<double>(module, "MachinePredictor64");
  module.attr("max_paired_classes") = max_paired_classes;
  module.def("count_wins", wins, "values"_a, "classes"_a, "nudged"_a);
}

}  // namespace hornbeam
