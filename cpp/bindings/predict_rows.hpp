#pragma once

#include "bindings/convert.hpp"
#include "network/predict.hpp"

namespace hornbeam {

template <class Real, class Out = double>
Array<Out> predict_rows(const Network<Real>& network, const Features& features, int threads,
                        const Maybe<std::int32_t>& rows) {
  const RowList picked = span_of(rows);
  Array<Out> out({picked.empty() ? py::ssize_t{features.examples()} : std::ssize(picked),
                  py::ssize_t{network.architecture().sizes.back()}});
  Out* data = out.mutable_data();
  run_job(threads, [&](Job& job) { predict(job, network, features, picked, data); });
  return out;
}

}  // namespace hornbeam
