#pragma once

#include <pybind11/pybind11.h>

namespace hornbeam {

void register_runtime(pybind11::module_& module);
void register_growing(pybind11::module_& module);
void register_forest(pybind11::module_& module);
void register_boosting(pybind11::module_& module);
void register_exact_boosting(pybind11::module_& module);
void register_nodes(pybind11::module_& module);
void register_records(pybind11::module_& module);
void register_features(pybind11::module_& module);
void register_network(pybind11::module_& module);
void register_reinforcement(pybind11::module_& module);
void register_linear(pybind11::module_& module);
void register_svm(pybind11::module_& module);
void register_neighbors(pybind11::module_& module);
void register_bayes(pybind11::module_& module);
void register_stream(pybind11::module_& module);

}  // namespace hornbeam
