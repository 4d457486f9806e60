#include <pybind11/native_enum.h>

#include <vector>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/predict_rows.hpp"
#include "core/parallel.hpp"
#include "linear/curvature.hpp"
#include "linear/margins.hpp"
#include "linear/perceptron.hpp"
#include "linear/predict.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

// A row of `state` holds a unit's weights, its paid penalties, and then these.
enum UnitField : std::uint8_t { owed, intercept, positive_weight, negative_weight, unit_fields };

Array<double> perceptron_epoch(const Features& features, const Array<std::int32_t>& rows,
                               const Array<std::int32_t>& labels, const Maybe<double>& weights,
                               const PerceptronRule& rule, Array<double>& state,
                               const std::vector<std::int32_t>& active, std::int32_t first_label,
                               int threads) {
  const std::size_t columns = features.columns();
  require(
      state.ndim() == 2 && state.shape(1) == (2 * py::ssize_t{features.columns()}) + unit_fields,
      "The coefficients do not match the columns of X.");
  std::vector<PerceptronUnit> units;
  for (const std::int32_t index : active) {
    double* row = state.mutable_data(index, 0);
    const double* fields = row + (2 * columns);
    units.push_back({first_label + index,
                     fields[positive_weight],
                     fields[negative_weight],
                     {row, columns},
                     {row + columns, columns},
                     fields[owed],
                     fields[intercept]});
  }
  run_job(threads,
          [&, picked = span_of(rows), y = span_of(labels), by_row = span_of(weights)](Job& job) {
            run_perceptrons(job, features, picked, y, by_row, rule, units);
          });
  std::vector<double> losses;
  for (const PerceptronUnit& unit : units) {
    double* fields = unit.paid.data() + columns;
    fields[owed] = unit.owed;
    fields[intercept] = unit.intercept;
    losses.push_back(unit.loss);
  }
  return array_of(losses);
}

template <class Real>
py::array predict_linear(py::handle source, const Array<Real>& coefficients,
                         const Array<Real>& intercepts, Output output, Wanted wanted, int threads,
                         const Maybe<std::int32_t>& rows) {
  require(coefficients.ndim() == 2 && coefficients.shape(0) <= Table::max_columns &&
              coefficients.shape(1) <= Table::max_columns,
          "coef_ and intercept_ do not match each other or the columns of X.");
  require((reinterpret_cast<std::uintptr_t>(coefficients.data()) |
           reinterpret_cast<std::uintptr_t>(intercepts.data())) %
                  alignof(Real) ==
              0,
          "Expected an aligned array.");
  const auto outputs = static_cast<std::int32_t>(coefficients.shape(0));
  const auto columns = static_cast<std::int32_t>(coefficients.shape(1));
  const LinearMap<Real> map{{coefficients.data(), columns, outputs, columns},
                            {intercepts.data(), static_cast<std::size_t>(intercepts.size())}};
  return predict_rows<Real>(map, outputs, {output, wanted}, source, threads, rows);
}

py::list term_samples(const Array<std::int32_t>& rows, const Array<double>& probabilities,
                      const Array<double>& fractions, const Array<double>& squared_norms,
                      bool by_pair, double size, int threads) {
  const CurvatureInputs inputs{span_of(rows), span_of(probabilities), span_of(fractions),
                               span_of(squared_norms)};
  const auto samples =
      run_job(threads, [&](Job& job) { return sample_terms(job, inputs, by_pair, size); });
  py::list pairs;
  for (const WeightedRows& sample : samples) {
    pairs.append(py::make_tuple(array_of(sample.rows), array_of(sample.weights)));
  }
  return pairs;
}

enum class MarginSolver : std::uint8_t { dual, newton_by_rows, newton_by_columns };

// One model for each class from `first_label` on, against all others. A row of that class weighs
// its entry in `positive_weights`, and any other its entry in `negative_weights`.
py::list fit_margins(const Features& features, const Array<std::int32_t>& labels,
                     const Array<double>& positive_weights, const Array<double>& negative_weights,
                     std::int32_t first_label, std::size_t models, MarginSolver solver,
                     const MarginSettings& settings, std::uint64_t seed, int threads,
                     const py::object& progress) {
  require(positive_weights.size() == labels.size() && negative_weights.size() == labels.size(),
          "y and the weights differ in length.");
  std::vector<MarginFit> fits(models);
  run_job(threads, progress,
          [&, y = span_of(labels), positive = span_of(positive_weights),
           negative = span_of(negative_weights)](Job& job) {
            const double cells = features.row_size() * features.rows();
            const int team = job.threads_for(cells * static_cast<double>(models), 20'000);
            parallel_for(job, models, 2 * models > static_cast<std::size_t>(team) ? team : 1,
                         [&](std::size_t model, int /*worker*/) {
                           std::vector<double> weights(y.size());
                           for (std::size_t i = 0; i < y.size(); ++i)
                             weights[i] = std::cmp_equal(y[i] - first_label, model) ? positive[i]
                                                                                    : -negative[i];
                           fits[model] = solver == MarginSolver::dual
                                             ? descend_dual(job, features, weights, settings,
                                                            Random(seed).branch(model))
                                         : solver == MarginSolver::newton_by_rows
                                             ? newton_by_rows(job, features, weights, settings)
                                             : newton_by_columns(job, features, weights, settings);
                           job.advance();
                         });
          });
  py::list results;
  for (const MarginFit& fit : fits)
    results.append(py::make_tuple(array_of(fit.coefficients), fit.steps, fit.converged));
  return results;
}

void register_margins(py::module_& module) {
  py::native_enum<MarginLoss>(module, "MarginLoss", "enum.Enum")
      .value("hinge", MarginLoss::hinge)
      .value("squared_hinge", MarginLoss::squared_hinge)
      .value("logistic", MarginLoss::logistic)
      .finalize();
  py::native_enum<MarginSolver>(module, "MarginSolver", "enum.Enum")
      .value("dual", MarginSolver::dual)
      .value("newton_by_rows", MarginSolver::newton_by_rows)
      .value("newton_by_columns", MarginSolver::newton_by_columns)
      .finalize();
  py::class_<MarginSettings>(module, "MarginSettings")
      .def(py::init<MarginLoss, bool, double, bool, double, std::int32_t>(), py::kw_only(),
           "loss"_a, "is_l1"_a, "constant"_a, "penalises_constant"_a, "tolerance"_a, "max_steps"_a)
      .def_readonly("loss", &MarginSettings::loss)
      .def_readonly("constant", &MarginSettings::constant)
      .def_readonly("is_l1", &MarginSettings::is_l1);
  module.def("fit_margins", fit_margins, "features"_a, "labels"_a, "positive_weights"_a,
             "negative_weights"_a, "first_label"_a, "models"_a, "solver"_a, "settings"_a, "seed"_a,
             "threads"_a, "progress"_a);
}

}  // namespace

void register_linear(py::module_& module) {
  register_margins(module);
  py::class_<PerceptronRule>(module, "PerceptronRule")
      .def(py::init<double, double, double, bool, bool, std::uint64_t>(), py::kw_only(), "rate"_a,
           "l2"_a, "l1"_a, "fit_intercept"_a, "shuffle"_a, "seed"_a);
  module.def("perceptron_epoch", perceptron_epoch, "features"_a, "rows"_a, "labels"_a, "weights"_a,
             "rule"_a, "state"_a.noconvert(), "active"_a, "first_label"_a, "threads"_a);
  module.def("sample_terms", term_samples, "rows"_a, "probabilities"_a, "fractions"_a,
             "squared_norms"_a, "by_pair"_a, "size"_a, "threads"_a);
  module.def("predict_linear", predict_linear<double>);
  module.def("predict_linear32", predict_linear<float>);
}

}  // namespace hornbeam
