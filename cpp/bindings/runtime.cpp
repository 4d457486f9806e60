#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <exception>
#include <new>

#include "bindings/families.hpp"
#include "core/parallel.hpp"
#include "core/table.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {

void register_runtime(pybind11::module_& module) {
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return kernels().instruction_set; });
  module.def("use_instruction_set", use_instruction_set, pybind11::arg("name"));
  module.def("openmp_thread_limit", openmp_thread_limit);
  module.attr("openmp_version") = openmp_version();
  module.attr("max_columns") = Table::max_columns;
  module.attr("compiler") = HORNBEAM_COMPILER;
  module.attr("version") = HORNBEAM_VERSION;

  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature
  pybind11::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const std::bad_alloc&) {
      PyErr_SetString(PyExc_MemoryError, "hornbeam ran out of memory.");
    }
  });
}

}  // namespace hornbeam
