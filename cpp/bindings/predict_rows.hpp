#pragma once

#include <optional>

#include "bindings/convert.hpp"
#include "dense/answers.hpp"
#include "dense/features.hpp"

namespace hornbeam {

// Calls predict(job, model, ...). `source` is Features, or for speed the blocks of unscaled ones.
template <class Real, class Model>
py::array predict_rows(const Model& model, py::ssize_t outputs, Answers answers, py::handle source,
                       int threads, const Maybe<std::int32_t>& rows) {
  std::optional<Features> own;
  if (py::isinstance<py::tuple>(source))
    own.emplace(table_of(py::reinterpret_borrow<Blocks>(source)), Scaling{});
  const Features& features = own ? *own : source.cast<const Features&>();
  const RowList picked = span_of(rows);
  const py::ssize_t count = picked.empty() ? features.examples() : std::ssize(picked);
  const Wanted wanted = answers.wanted;
  const py::ssize_t width = wanted == Wanted::probabilities && outputs == 1 ? 2 : outputs;
  py::array out = wanted == Wanted::classes       ? py::array(Array<std::int64_t>(count))
                  : wanted == Wanted::own_outputs ? py::array(Array<Real>({count, width}))
                                                  : py::array(Array<double>({count, width}));
  answers.data = out.mutable_data();
  run_job(threads, [&](Job& job) { predict(job, model, features, picked, answers); });
  return out;
}

}  // namespace hornbeam
