#include <pybind11/pybind11.h>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"

// NOLINTNEXTLINE: the macro's expansion is pybind11's
PYBIND11_MODULE(_core, module) {
  module.doc() = "The compiled core of hornbeam. Private: its interface changes freely.";
  pybind11::register_local_exception_translator(hornbeam::translate_bad_cell);
  hornbeam::register_runtime(module);
  hornbeam::register_growing(module);
  hornbeam::register_forest(module);
  hornbeam::register_boosting(module);
  hornbeam::register_exact_boosting(module);
  hornbeam::register_nodes(module);
  hornbeam::register_records(module);
  hornbeam::register_features(module);
  hornbeam::register_network(module);
  hornbeam::register_reinforcement(module);
  hornbeam::register_linear(module);
  hornbeam::register_svm(module);
  hornbeam::register_neighbors(module);
  hornbeam::register_bayes(module);
  hornbeam::register_stream(module);
}
