#pragma once

#include <optional>

#include "bindings/convert.hpp"
#include "dense/features.hpp"
#include "dense/predictions.hpp"

namespace hornbeam {

// Calls predict(job, model, ...). `source` is Features, or for speed the blocks of unscaled ones.
template <class Real, class Model>
py::array predict_rows(const Model& model, py::ssize_t outputs, Predictions predictions,
                       py::handle source, int threads, const Maybe<std::int32_t>& rows) {
  std::optional<Features> unscaled;
  if (py::isinstance<py::tuple>(source))
    unscaled.emplace(table_of(py::reinterpret_borrow<Blocks>(source)), Scaling{});
  const Features& features = unscaled ? *unscaled : source.cast<const Features&>();
  const RowList picked = span_of(rows);
  const py::ssize_t count = picked.empty() ? features.examples() : std::ssize(picked);
  const Wanted wanted = predictions.wanted;
  const py::ssize_t width = wanted == Wanted::probabilities && outputs == 1 ? 2 : outputs;
  py::array out = wanted == Wanted::classes          ? py::array(Array<std::int64_t>(count))
                  : wanted == Wanted::native_outputs ? py::array(Array<Real>({count, width}))
                                                     : py::array(Array<double>({count, width}));
  predictions.data = out.mutable_data();
  run_job(threads, [&](Job& job) { predict(job, model, features, picked, predictions); });
  return out;
}

}  // namespace hornbeam
