#pragma once

#include <pybind11/pybind11.h>

namespace hornbeam {

void register_runtime(pybind11::module_& module);
void register_forest(pybind11::module_& module);

}  // namespace hornbeam
