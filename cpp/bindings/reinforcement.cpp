#include <algorithm>
#include <memory>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "network/actor.hpp"
#include "network/q_learner.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

using Observation = py::array_t<double, py::array::c_style | py::array::forcecast>;

// Converts it here, so that the error can say what the environment did.
Observation observation_of(const Actor& actor, py::handle given) {
  const auto observation = Observation::ensure(given);
  const std::int32_t columns = actor.features().columns();
  if (observation && observation.ndim() == 1 && observation.size() == columns) return observation;
  const py::object found = observation ? py::str("of shape {}").format(observation.attr("shape"))
                                       : py::str("that is not an array of numbers");
  throw py::value_error(
      py::str("The environment gave an observation {}, but its space has shape ({},).")
          .format(found, columns));
}

std::span<const double> values_of(const Observation& observation) {
  return span_of(py::reinterpret_borrow<Array<double>>(observation));
}

py::tuple latest(const Actor& actor, std::int64_t since) {
  const ReplayBuffer& buffer = actor.buffer();
  require(since >= 0 && since <= buffer.added(), "The buffer has not had so many observations.");
  const auto count =
      static_cast<std::int32_t>(std::min<std::int64_t>(buffer.added() - since, buffer.capacity()));
  Array<double> observations({count, actor.features().columns()});
  Array<double> rewards(count);
  buffer.copy_latest(count, observations.mutable_data(), rewards.mutable_data());
  return py::make_tuple(observations, rewards, buffer.added());
}

}  // namespace

void register_reinforcement(py::module_& module) {
  // An actor's calls are too short to be worth releasing the GIL.
  py::class_<Actor>(module, "Actor")
      .def(py::init<Network<float>&, std::int32_t, std::int32_t, std::int32_t, std::uint64_t>(),
           "network"_a, "environments"_a, "capacity"_a = 0, "max_repeat"_a = 1, "seed"_a = 0,
           py::keep_alive<1, 2>())
      .def("begin",
           [](Actor& self, std::int32_t environment, py::handle observation) {
             self.begin(environment, values_of(observation_of(self, observation)));
           })
      .def("act",
           [](Actor& self, double epsilon) {
             Job job(1);
             return self.act(job, epsilon);
           })
      .def("record",
           [](Actor& self, std::int32_t environment, py::handle observation, double reward,
              bool is_terminal) {
             self.record(environment, values_of(observation_of(self, observation)), reward,
                         is_terminal);
           })
      .def("rescale",
           [](Actor& self, const Array<double>& centres, const Array<double>& factors) {
             self.rescale({span_of(centres), span_of(factors)});
           })
      .def("latest", latest);

  py::class_<QLearner>(module, "QLearner")
      .def(py::init([](const Actor& actor, double gamma, std::int32_t return_steps,
                       std::int32_t batch_size, double max_gradient, std::uint64_t seed) {
             return std::make_unique<QLearner>(
                 actor, QLearning{gamma, return_steps, batch_size, max_gradient, seed});
           }),
           "actor"_a, "gamma"_a, "return_steps"_a, "batch_size"_a, "max_gradient"_a, "seed"_a,
           py::keep_alive<1, 2>())
      .def("learn",
           [](QLearner& self, std::int64_t steps, double rate, double reward_factor,
              double tolerance, int threads) {
             return run_job(threads, [&](Job& job) {
               return self.learn(job, {steps, rate, reward_factor, tolerance});
             });
           })
      .def("update_target", &QLearner::update_target);
}

}  // namespace hornbeam
