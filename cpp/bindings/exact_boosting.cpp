#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "boosting/exact_booster.hpp"

namespace hornbeam {

void register_exact_boosting(py::module_& module) {
  using namespace pybind11::literals;
  using boosting::ExactBooster;
  py::class_<ExactBooster>(module, "ExactBooster")
      .def(py::init([](const Blocks& blocks, const std::vector<std::int32_t>& categories,
                       boosting::Objective& objective, const TreeSettings& tree_settings,
                       double learning_rate, double subsample, double max_newton_step,
                       std::uint32_t seed, int threads) {
             return run_job(threads, [&, table = table_of(blocks)](Job& job) {
               const boosting::ExactSettings settings{learning_rate, subsample, max_newton_step,
                                                      seed};
               return std::make_unique<ExactBooster>(job, table, categories, objective,
                                                     tree_settings, settings);
             });
           }),
           "blocks"_a, "categories"_a, "objective"_a, "tree_settings"_a, "learning_rate"_a,
           "subsample"_a, "max_newton_step"_a, "seed"_a, "threads"_a, py::keep_alive<1, 2>(),
           py::keep_alive<1, 4>())
      .def(
          "boost",
          [](ExactBooster& self, std::int32_t round, int threads) {
            const auto losses = run_job(threads, [&](Job& job) { return self.boost(job, round); });
            return py::make_tuple(losses.in_bag, losses.out_of_bag, losses.out_of_bag_before,
                                  losses.validation);
          },
          "round"_a, "threads"_a)
      .def("forest",
           [](const ExactBooster& self) {
             require(!self.forest().trees.empty(), "No tree has been grown.");
             return self.forest();
           })
      .def("columns_with_missing",
           [](const ExactBooster& self) { return self.data().columns_with_missing(); })
      .def("gain_roots", [](const ExactBooster& self) { return array_of(self.gain_roots()); });
}

}  // namespace hornbeam
