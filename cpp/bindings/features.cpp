#include "dense/features.hpp"

#include <pybind11/native_enum.h>

#include <limits>
#include <memory>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "dense/by_rows.hpp"
#include "dense/predictions.hpp"
#include "dense/products.hpp"

namespace hornbeam {

namespace {

using namespace pybind11::literals;

Matrix<const double> matrix_of(const Array<double>& array) {
  require(array.ndim() == 2 && array.shape(1) > 0 && array.shape(1) <= Table::max_columns &&
              array.shape(0) < std::numeric_limits<std::int32_t>::max(),
          "Expected rows of numbers.");
  return {array.data(), array.shape(1), static_cast<std::int32_t>(array.shape(0)),
          static_cast<std::int32_t>(array.shape(1))};
}

// NumPy takes several times as long over short rows.
void register_predictions(py::module_& module) {
  py::native_enum<Wanted>(module, "Wanted", "enum.IntEnum")
      .value("outputs", Wanted::outputs)
      .value("native_outputs", Wanted::native_outputs)
      .value("probabilities", Wanted::probabilities)
      .value("classes", Wanted::classes)
      .value("single_outputs", Wanted::single_outputs)
      .value("means", Wanted::means)
      .finalize();
  module.def("best_columns", [](const Array<double>& scores) {
    const Matrix<const double> rows = matrix_of(scores);
    Array<std::int64_t> places(rows.rows);
    kernels().doubles.best_columns(rows, places.mutable_data());
    return places;
  });
  // NumPy's own goes one number at a time, unless the processor has AVX-512.
  module.def(
      "exponentiate",
      [](Array<double>& values) {
        exponentiate({values.mutable_data(), static_cast<std::size_t>(values.size())});
      },
      py::arg("values").noconvert());
  module.def("softmax", [](const Array<double>& logarithms) {
    const Matrix<const double> rows = matrix_of(logarithms);
    Array<double> probabilities({rows.rows, rows.columns});
    softmax(rows, probabilities.mutable_data());
    return probabilities;
  });
}

}  // namespace

void register_features(py::module_& module) {
  register_predictions(module);
  module.def("copy_by_rows", [](const Blocks& blocks, const py::dtype& dtype, int threads) {
    const Table table = table_of(blocks);
    py::array copy(dtype, std::vector<py::ssize_t>{table.rows, table.columns});
    const Dtype kind = table_of(py::make_tuple(copy)).blocks[0].dtype;
    run_job(threads,
            [&, out = copy.mutable_data()](Job& job) { copy_by_rows(job, table, kind, out); });
    return copy;
  });
  py::class_<Features>(module, "Features")
      .def(py::init([](const Blocks& blocks, const Maybe<double>& centres,
                       const Maybe<double>& factors) {
             return Features(table_of(blocks), {span_of(centres), span_of(factors)});
           }),
           "blocks"_a, "centres"_a, "factors"_a, py::keep_alive<1, 2>())
      .def("read",
           [](const Features& self, const Array<std::int32_t>& rows) {
             self.check(span_of(rows));
             Array<double> values({rows.size(), py::ssize_t{self.columns()}});
             self.read(span_of(rows), values.mutable_data(), self.columns());
             return values;
           })
      .def("is_within",
           [](const Features& self, const Array<std::int32_t>& rows, float limit) {
             self.check(span_of(rows));
             return self.is_within(span_of(rows), limit);
           })
      .def("group",
           [](Features& self, const Array<std::int32_t>& firsts,
              const Array<std::int32_t>& lengths) {
             require(firsts.size() == lengths.size(), "Each sequence needs a start and a length.");
             std::vector<Sequence> sequences(firsts.size());
             std::ranges::transform(
                 span_of(firsts), span_of(lengths), sequences.begin(),
                 [](std::int32_t first, std::int32_t length) { return Sequence{first, length}; });
             self.group(std::move(sequences));
           })
      .def(
          "column_sums",
          [](const Features& self, const Array<std::int32_t>& rows, const Array<double>& weights,
             int threads) {
            return array_of(
                run_job(threads, [&, picked = span_of(rows), by_row = span_of(weights)](Job& job) {
                  return column_sums(job, self, picked, by_row);
                }));
          },
          "rows"_a, "weights"_a, "threads"_a)
      .def(
          "squared_norms",
          [](const Features& self, const Array<std::int32_t>& rows, int threads) {
            return array_of(run_job(threads, [&, picked = span_of(rows)](Job& job) {
              return squared_norms(job, self, picked);
            }));
          },
          "rows"_a, "threads"_a)
      .def(
          "gram",
          [](const Features& self, const Array<std::int32_t>& rows, const Maybe<double>& weights,
             bool single, int threads, const Maybe<double>& targets) {
            return array_of(run_job(threads, [&, picked = span_of(rows), by_row = span_of(weights),
                                              y = span_of(targets)](Job& job) {
              return gram(job, self, picked, by_row, y, single);
            }));
          },
          "rows"_a, "weights"_a, "single"_a, "threads"_a, "targets"_a = py::none())
      .def(
          "project",
          [](const Features& self, const Array<std::int32_t>& rows, const Array<double>& targets,
             std::int32_t width, bool squared, int threads) {
            return array_of(
                run_job(threads, [&, picked = span_of(rows), by_row = span_of(targets)](Job& job) {
                  return project(job, self, picked, by_row, width, squared);
                }));
          },
          "rows"_a, "targets"_a, "width"_a, "squared"_a, "threads"_a);
}

}  // namespace hornbeam
