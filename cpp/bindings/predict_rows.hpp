#pragma once

#include <optional>

#include "bindings/convert.hpp"
#include "dense/features.hpp"
#include "dense/predictions.hpp"

namespace hornbeam {

// Python's enums take longer to convert than a row does to predict, so these two come as integers.
inline Output output_of(std::uint8_t number) {
  require(number <= static_cast<std::uint8_t>(Output::poisson), "Expected an Output.");
  return static_cast<Output>(number);
}

inline Wanted wanted_of(std::uint8_t number) {
  require(number <= static_cast<std::uint8_t>(Wanted::means), "Expected a Wanted.");
  return static_cast<Wanted>(number);
}

// The rows to predict: Features, or to save a call the blocks and scaling to make them from.
class Source {
 public:
  explicit Source(py::handle source, const Maybe<double>& centres = {},
                  const Maybe<double>& factors = {},
                  SparseCheck sparse_check = SparseCheck::at_once)
      : features_(py::isinstance<py::tuple>(source)
                      ? &made_.emplace(table_of(py::reinterpret_borrow<Blocks>(source)),
                                       Scaling{span_of(centres), span_of(factors)}, sparse_check)
                      : &source.cast<const Features&>()) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  [[nodiscard]] const Features& features() const { return *features_; }

 private:
  std::optional<Features> made_;
  const Features* features_;
};

// Calls predict(job, model, ...). If it `may_flatten`, one number for each row is a vector.
template <class Real, class Model>
py::array predict_rows(const Model& model, std::int32_t outputs, Predictions predictions,
                       const Source& source, int threads, const Maybe<std::int32_t>& rows,
                       bool may_flatten) {
  const Features& features = source.features();
  const RowList picked = span_of(rows);
  const py::ssize_t count = picked.empty() ? features.examples() : std::ssize(picked);
  const Wanted wanted = predictions.wanted;
  const py::ssize_t width = predictions.width(outputs);
  const auto empty = [&]<class T>(T) -> py::array {
    const bool is_flat = wanted == Wanted::classes || (may_flatten && width == 1);
    return is_flat ? Array<T>(count) : Array<T>({count, width});
  };
  py::array out = wanted == Wanted::classes          ? empty(std::int64_t{})
                  : wanted == Wanted::native_outputs ? empty(Real{})
                  : wanted == Wanted::single_outputs ? empty(float{})
                                                     : empty(double{});
  predictions.data = out.mutable_data();
  run_job(threads, [&](Job& job) { predict(job, model, features, picked, predictions); });
  return out;
}

}  // namespace hornbeam
