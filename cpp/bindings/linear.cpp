#include <pybind11/native_enum.h>

#include <memory>
#include <vector>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/predict_rows.hpp"
#include "core/parallel.hpp"
#include "dense/products.hpp"
#include "linear/conjugate_gradients.hpp"
#include "linear/coordinate_descent.hpp"
#include "linear/crammer_singer.hpp"
#include "linear/curvature.hpp"
#include "linear/log_loss.hpp"
#include "linear/margins.hpp"
#include "linear/normal_equations.hpp"
#include "linear/predict.hpp"
#include "linear/sgd.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

// Coefficients or intercepts as users may have assigned them. NumPy would take longer to convert a
// float, or an array of float32, than a row takes to predict.
template <class Real>
class Numbers {
 public:
  explicit Numbers(py::handle given) {
    if (PyFloat_Check(given.ptr())) {
      converted_.assign(1, static_cast<Real>(PyFloat_AS_DOUBLE(given.ptr())));
    } else if (std::is_same_v<Real, double> && py::isinstance<Array<float>>(given)) {
      array_ = py::reinterpret_borrow<py::object>(given);
      const std::span<const float> values = all<float>();
      converted_.assign(values.begin(), values.end());
    } else {
      array_ = Array<Real>(py::reinterpret_borrow<py::object>(given));
    }
  }

  [[nodiscard]] std::span<const Real> values() const {
    return converted_.empty() ? all<Real>() : converted_;
  }

  // As outputs by columns. Only a vector `is_flat`.
  [[nodiscard]] Matrix<const Real> matrix() const {
    require(array_ && (is_flat() || array().ndim() == 2), mismatch);
    const py::ssize_t rows = is_flat() ? 1 : array().shape(0);
    const py::ssize_t columns = array().shape(array().ndim() - 1);
    require(std::max(rows, columns) <= Table::max_columns, mismatch);
    return {values().data(), columns, static_cast<std::int32_t>(rows),
            static_cast<std::int32_t>(columns)};
  }
  [[nodiscard]] bool is_flat() const { return array().ndim() == 1; }

 private:
  static constexpr auto mismatch =
      "coef_ and intercept_ do not match each other or the columns of X.";

  [[nodiscard]] py::array array() const { return py::reinterpret_borrow<py::array>(array_); }

  template <class T>
  [[nodiscard]] std::span<const T> all() const {
    const void* data = array().data();
    require(reinterpret_cast<std::uintptr_t>(data) % alignof(T) == 0, "Expected an aligned array.");
    return {static_cast<const T*>(data), static_cast<std::size_t>(array().size())};
  }

  py::object array_;
  std::vector<Real> converted_;
};

// A vector of coefficients gives a vector of outputs.
template <class Real>
py::array predict_linear(py::handle source, py::handle coefficients, py::handle intercepts,
                         std::uint8_t output, std::uint8_t wanted, int threads,
                         const Maybe<std::int32_t>& rows) {
  const Numbers<Real> starts(intercepts);
  const Predictions predictions{output_of(output), wanted_of(wanted)};
  const Source table(source, {}, {}, rows ? SparseCheck::at_once : SparseCheck::by_reader);
  if (std::is_same_v<Real, double> && !rows && table.features().is_one_row_of_floats() &&
      starts.values().size() == 1 && py::isinstance<Array<float>>(coefficients)) {
    const Numbers<float> floats(coefficients);
    if (floats.matrix().rows == 1) {
      return predict_rows<double>(FloatMap{floats.values(), starts.values()[0]}, 1, predictions,
                                  table, threads, rows, floats.is_flat());
    }
  }
  const Numbers<Real> weights(coefficients);
  const LinearMap<Real> map{weights.matrix(), starts.values()};
  return predict_rows<Real>(map, map.coefficients.rows, predictions, table, threads, rows,
                            weights.is_flat());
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

void register_log_loss(py::module_& module) {
  const auto pass = [](auto method) {
    return [method](const LogLoss& loss, const Array<double>& model, int threads) {
      return array_of(run_job(
          threads, [&, point = span_of(model)](Job& job) { return (loss.*method)(job, point); }));
    };
  };
  py::class_<LogLoss>(module, "LogLoss")
      .def(py::init([](const Features& features, const Maybe<double>& centres,
                       const Maybe<double>& factors, const Array<std::int32_t>& rows,
                       const Array<std::int32_t>& labels, const Array<double>& fractions,
                       std::int32_t outputs, bool single) {
             const auto copy = [](auto span) { return std::vector(span.begin(), span.end()); };
             return LogLoss(features, {span_of(centres), span_of(factors)},
                            {copy(span_of(rows)), copy(span_of(labels)), copy(span_of(fractions))},
                            outputs, single);
           }),
           py::keep_alive<1, 2>())
      .def("evaluate", pass(&LogLoss::evaluate))
      .def("probabilities", pass(&LogLoss::probabilities));
}

enum class MarginSolver : std::uint8_t {
  dual,
  newton_by_rows,
  newton_by_gradients,
  newton_by_columns
};

// One model for each class from `first_label` on, against all others. A row of that class weighs
// its entry in `positive_weights`, and any other its entry in `negative_weights`.
py::list fit_margins(const Features& features, const Array<std::int32_t>& labels,
                     const Array<double>& positive_weights, const Array<double>& negative_weights,
                     std::int32_t first_label, std::size_t models, MarginSolver solver,
                     const MarginSettings& settings, std::uint64_t seed, int threads,
                     const py::object& progress) {
  require(positive_weights.size() == labels.size() && negative_weights.size() == labels.size(),
          "y and the weights differ in length.");
  const auto newton = solver == MarginSolver::newton_by_rows        ? newton_by_rows
                      : solver == MarginSolver::newton_by_gradients ? newton_by_gradients
                                                                    : newton_by_columns;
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
                                             : newton(job, features, weights, settings);
                           job.advance();
                         });
          });
  py::list results;
  for (const MarginFit& fit : fits)
    results.append(py::make_tuple(array_of(fit.coefficients), fit.steps, fit.converged));
  return results;
}

py::tuple crammer_singer(const Features& features, const Array<double>& factors,
                         const Array<std::int32_t>& labels, std::int32_t classes,
                         const Array<double>& costs, const MarginSettings& settings,
                         std::uint64_t seed) {
  const MarginFit fit = run_job(1, [&, by_column = span_of(factors), y = span_of(labels),
                                    by_row = span_of(costs)](Job& job) {
    return fit_crammer_singer(job, features, by_column, y, classes, by_row, settings, Random(seed));
  });
  return py::make_tuple(array_of(fit.coefficients), fit.steps, fit.converged);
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
      .value("newton_by_gradients", MarginSolver::newton_by_gradients)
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
  module.def("fit_crammer_singer", crammer_singer);
}

// A row for each unit: its coefficients and intercept, or the sums of those over the steps.
Array<double> sgd_coefficients(const SgdTrainer& trainer, bool sums) {
  const std::vector<SgdUnit>& units = trainer.units();
  require(!units.empty() && (!sums || units[0].weight_sums.view().rows > 0),
          "There are no such coefficients.");
  const std::int32_t columns = units[0].weights.view().columns;
  Array<double> all({std::ssize(units), py::ssize_t{columns} + 1});
  double* out = all.mutable_data();
  for (const SgdUnit& unit : units) {
    out = std::copy_n((sums ? unit.weight_sums : unit.weights).row(0), columns, out);
    *out++ = sums ? unit.intercept_sum : unit.intercept;
  }
  return all;
}

void register_sgd(py::module_& module) {
  py::native_enum<SgdLoss>(module, "SgdLoss", "enum.Enum")
      .value("perceptron", SgdLoss::perceptron)
      .value("hinge", SgdLoss::hinge)
      .value("squared_hinge", SgdLoss::squared_hinge)
      .value("log_loss", SgdLoss::log_loss)
      .value("modified_huber", SgdLoss::modified_huber)
      .value("squared_error", SgdLoss::squared_error)
      .value("huber", SgdLoss::huber)
      .value("epsilon_insensitive", SgdLoss::epsilon_insensitive)
      .value("squared_epsilon_insensitive", SgdLoss::squared_epsilon_insensitive)
      .finalize();
  py::native_enum<SgdRule>(module, "SgdRule", "enum.Enum")
      .value("gradient", SgdRule::gradient)
      .value("pa1", SgdRule::pa1)
      .value("pa2", SgdRule::pa2)
      .finalize();
  py::class_<SgdSettings>(module, "SgdSettings")
      .def(py::init<SgdLoss, double, SgdRule, double, double, double, double, double, double,
                    bool>(),
           py::kw_only(), "loss"_a, "epsilon"_a, "rule"_a, "delay"_a, "power"_a, "l2"_a, "l1"_a,
           "intercept_rate"_a, "average_from"_a, "shuffle"_a);
  py::class_<SgdTrainer>(module, "SgdTrainer")
      .def(py::init([](const Features& features, const Array<std::int32_t>& rows,
                       const Array<double>& targets, const Maybe<double>& weights,
                       const SgdSettings& settings) {
             return std::make_unique<SgdTrainer>(features, span_of(rows), span_of(targets),
                                                 span_of(weights), settings);
           }),
           py::keep_alive<1, 2>())
      .def("add_unit",
           [](SgdTrainer& trainer, const Array<double>& start, double label, double positive_weight,
              double negative_weight) {
             SgdUnit& unit = trainer.add_unit(span_of(start));
             unit.positive_label = label;
             unit.positive_weight = positive_weight;
             unit.negative_weight = negative_weight;
           })
      .def("run_epoch",
           [](SgdTrainer& trainer, const std::vector<double>& rates, double step,
              std::uint64_t seed, int threads) {
             run_job(threads, [&](Job& job) { trainer.run_epoch(job, rates, step, seed); });
             py::list objectives;
             for (const SgdUnit& unit : trainer.units()) objectives.append(unit.objective);
             return objectives;
           })
      .def("shortened_steps",
           [](const SgdTrainer& trainer) { return trainer.units().at(0).shortened; })
      .def("coefficients", sgd_coefficients, "sums"_a);
}

py::tuple descend(const Design& design, const Array<double>& target, const Array<double>& start,
                  const Array<double>& l1, const Array<double>& l2, bool positive, double tolerance,
                  std::int32_t max_sweeps, int threads) {
  const ElasticNetProblem problem{span_of(target), span_of(l1), span_of(l2),
                                  positive,        tolerance,   max_sweeps};
  const ElasticNetFit fit = run_job(threads, [&, from = span_of(start)](Job& job) {
    return descend_coordinates(job, design, problem, from);
  });
  return py::make_tuple(array_of(fit.coefficients), fit.sweeps, fit.gap, fit.converged);
}

// The weights add up to 1. Given the target's `squared_norm`, it stops as LSQR does.
py::tuple solve_sparse(const Features& features, const Array<std::int32_t>& rows,
                       const Array<double>& weights, const Array<double>& means, double l2,
                       const Array<double>& preconditioner, const Array<double>& right,
                       std::optional<double> squared_norm, double tolerance, std::int32_t max_steps,
                       int threads) {
  const SparseSystem system{
      features, span_of(rows), span_of(weights), span_of(means), true, l2, span_of(preconditioner)};
  const CgSolution found = run_job(threads, [&, sums = span_of(right)](Job& job) {
    return squared_norm
               ? sparse_least_squares(job, system, sums, *squared_norm, tolerance, max_steps)
               : conjugate_gradients(job, system, sums, tolerance, max_steps);
  });
  return py::make_tuple(array_of(found.coefficients), found.steps, found.converged);
}

py::tuple form_normal_equations(const Blocks& blocks, const Array<std::int32_t>& rows,
                                const Array<double>& fractions, const Array<double>& targets,
                                bool is_even, bool centred, bool single, int threads) {
  const Table table = table_of(blocks);
  const LeastSquares problem{span_of(rows), span_of(fractions), span_of(targets), is_even, centred};
  const NormalEquations found =
      run_job(threads, [&](Job& job) { return normal_equations(job, table, problem, single); });
  return py::make_tuple(array_of(found.origins), array_of(found.units), array_of(found.offsets),
                        array_of(found.factors), array_of(found.means), array_of(found.deviations),
                        array_of(found.gram), array_of(found.correlations));
}

void register_least_squares(py::module_& module) {
  module.def("normal_equations", form_normal_equations);
  py::class_<Design>(module, "Design")
      .def_static("of_gram",
                  [](const Array<double>& flat, std::int32_t size) {
                    require(size > 0 && flat.size() == py::ssize_t{size} * size,
                            "Expected a square matrix.");
                    return gram_design({span_of(flat).data(), size, size, size});
                  })
      .def_static("of_columns",
                  [](const Features& features, const Array<std::int32_t>& rows,
                     const Array<double>& roots, const Array<double>& means, int threads) {
                    return run_job(threads, [&, picked = span_of(rows), by_row = span_of(roots),
                                             by_column = span_of(means)](Job& job) {
                      return column_design(job, features, picked, by_row, by_column);
                    });
                  })
      .def(
          "with_row",
          [](const Design& design, const Array<double>& row) {
            return extended_design(design, span_of(row));
          },
          py::keep_alive<0, 1>())
      .def("squared_norms", [](const Design& design) { return array_of(design.squared_norms); })
      .def("descend", descend);
  module.def(
      "sparse_sums", [](const Features& features, const Array<std::int32_t>& rows,
                        const Array<double>& weights, const Array<double>& amounts, int threads) {
        return array_of(run_job(
            threads, [&, picked = span_of(rows), by_row = span_of(weights), y = span_of(amounts)](
                         Job& job) { return sparse_sums(job, features, picked, by_row, y); }));
      });
  module.def("solve_sparse", solve_sparse);
  module.def("project_residuals", [](const Features& features, const Array<std::int32_t>& rows,
                                     const Array<double>& weights, const Array<double>& targets,
                                     const Array<double>& coefficients, int threads) {
    return array_of(
        run_job(threads, [&, picked = span_of(rows), by_row = span_of(weights),
                          y = span_of(targets), models = span_of(coefficients)](Job& job) {
          return project_residuals(job, features, picked, by_row, y, models);
        }));
  });
  module.def("row_products",
             [](const Blocks& blocks, const Array<double>& centres, const Array<double>& factors,
                const Array<std::int32_t>& rows, bool single, int threads) {
               const Table table = table_of(blocks);
               const Scaling scaling{span_of(centres), span_of(factors)};
               return array_of(run_job(threads, [&, picked = span_of(rows)](Job& job) {
                 return row_products(job, table, scaling, picked, single);
               }));
             });
}

}  // namespace

void register_linear(py::module_& module) {
  register_margins(module);
  register_sgd(module);
  register_least_squares(module);
  register_log_loss(module);
  module.def("sample_terms", term_samples, "rows"_a, "probabilities"_a, "fractions"_a,
             "squared_norms"_a, "by_pair"_a, "size"_a, "threads"_a);
  module.def("predict_linear", predict_linear<double>);
  module.def("predict_linear32", predict_linear<float>);
}

}  // namespace hornbeam
