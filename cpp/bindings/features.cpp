#include "data/features.hpp"

#include <memory>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "data/products.hpp"

namespace hornbeam {

using namespace pybind11::literals;

void register_features(py::module_& module) {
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
                run_job(threads, [&, picked = span_of(rows), own = span_of(weights)](Job& job) {
                  return column_sums(job, self, picked, own);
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
          [](const Features& self, const Array<std::int32_t>& rows, const Array<double>& weights,
             bool single, int threads) {
            return array_of(
                run_job(threads, [&, picked = span_of(rows), own = span_of(weights)](Job& job) {
                  return gram(job, self, picked, own, single);
                }));
          },
          "rows"_a, "weights"_a, "single"_a, "threads"_a)
      .def(
          "project",
          [](const Features& self, const Array<std::int32_t>& rows, const Array<double>& targets,
             std::int32_t width, bool squared, int threads) {
            return array_of(
                run_job(threads, [&, picked = span_of(rows), own = span_of(targets)](Job& job) {
                  return project(job, self, picked, own, width, squared);
                }));
          },
          "rows"_a, "targets"_a, "width"_a, "squared"_a, "threads"_a);
}

}  // namespace hornbeam
