#include "network/network.hpp"

#include <pybind11/native_enum.h>

#include <memory>
#include <string>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/predict_rows.hpp"
#include "core/steps.hpp"
#include "network/mixture.hpp"
#include "network/predict.hpp"
#include "network/trainer.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

void register_choices(py::module_& module) {
  py::native_enum<Activation>(module, "Activation", "enum.Enum")
      .value("identity", Activation::identity)
      .value("relu", Activation::relu)
      .value("logistic", Activation::logistic)
      .value("tanh", Activation::tanh)
      .value("selu", Activation::selu)
      .value("mish", Activation::mish)
      .finalize();
  py::native_enum<Output>(module, "Output", "enum.IntEnum")
      .value("linear", Output::linear)
      .value("logistic", Output::logistic)
      .value("logistic_squared", Output::logistic_squared)
      .value("softmax", Output::softmax)
      .value("poisson", Output::poisson)
      .finalize();
  py::native_enum<Optimiser>(module, "Optimiser", "enum.Enum")
      .value("adam", Optimiser::adam)
      .value("momentum", Optimiser::momentum)
      .value("nesterov", Optimiser::nesterov)
      .value("plain", Optimiser::plain)
      .finalize();
  py::native_enum<Slot>(module, "Slot", "enum.Enum")
      .value("values", Slot::values)
      .value("means", Slot::means)
      .value("squares", Slot::squares)
      .finalize();
  py::native_enum<Backbone>(module, "Backbone", "enum.Enum")
      .value("none", Backbone::none)
      .value("convolution", Backbone::convolution)
      .value("rnn", Backbone::rnn)
      .value("lstm", Backbone::lstm)
      .value("boltzmann", Backbone::boltzmann)
      .value("embedding", Backbone::embedding)
      .finalize();
  module.def("has_bfloat16", has_bfloat16);
  module.attr("min_mixture_deviation") = min_mixture_deviation;
  module.def("layer_shapes", [](std::vector<std::int32_t> sizes, Backbone backbone,
                                std::vector<std::int32_t> backbone_shape) {
    return Architecture{std::move(sizes), Activation::identity, Output::linear, backbone,
                        std::move(backbone_shape)}
        .layer_shapes();
  });
  py::class_<Update>(module, "Update")
      .def(py::init<Optimiser, double, double, double, double, double, double, double>(),
           py::kw_only(), "optimiser"_a, "rate"_a, "decay"_a, "square_decay"_a, "epsilon"_a, "l2"_a,
           "l1"_a, "shrinkage"_a = 0)
      .def_readonly("rate", &Update::rate);
}

template <class Real>
Maybe<double> plain_slot(const Network<Real>& network, Slot slot) {
  if (network.data(slot) == nullptr) return {};
  Array<double> plain(network.size());
  run_job(1, [&, out = plain.mutable_data()](Job& job) {
    fill_zeros(job, out, network.size());
    network.add_plain(job, network.data(slot), out);
  });
  return plain;
}

template <class Real>
void register_precision(py::module_& module, const std::string& bits) {
  using Net = Network<Real>;
  py::class_<Trainer<Real>>(module, ("Trainer" + bits).c_str())
      .def(
          "run",
          [](Trainer<Real>& self, const Update& update, std::int32_t batch_size, bool shuffle,
             double dropout, std::uint64_t seed, int threads, double max_gradient,
             Maybe<double> particles, bool bfloat16, const Maybe<double>& schedule,
             const Maybe<double>& layer_rates) {
            const std::span<double> chains(particles ? particles->mutable_data() : nullptr,
                                           span_of(particles).size());
            return run_job(threads, [&](Job& job) {
              return self.run(job, {update, batch_size, shuffle, dropout, seed, max_gradient,
                                    chains, bfloat16, span_of(schedule), span_of(layer_rates)});
            });
          },
          "update"_a, "batch_size"_a, "shuffle"_a, "dropout"_a, "seed"_a, "threads"_a,
          "max_gradient"_a = 0, "particles"_a.noconvert() = py::none(), "bfloat16"_a = false,
          "schedule"_a = py::none(), "layer_rates"_a = py::none())
      .def(
          "evaluate",
          [](Trainer<Real>& self, const Array<double>& parameters, int threads) {
            Array<double> gradient(parameters.size());
            const double loss = run_job(
                threads, [&, plain = span_of(parameters), out = gradient.mutable_data()](Job& job) {
                  fill_zeros(job, out, std::ssize(plain));
                  return self.evaluate(job, plain, out);
                });
            return py::make_tuple(loss, gradient);
          },
          "parameters"_a, "threads"_a);

  py::class_<Net>(module, ("Network" + bits).c_str())
      .def(py::init([](std::vector<std::int32_t> sizes, Activation activation, Output output,
                       Backbone backbone, std::vector<std::int32_t> backbone_shape,
                       std::int32_t components) {
             return Net({std::move(sizes), activation, output, backbone, std::move(backbone_shape),
                         components});
           }),
           "sizes"_a, "activation"_a, "output"_a, "backbone"_a = Backbone::none,
           "backbone_shape"_a = std::vector<std::int32_t>(), "components"_a = 0)
      .def("copy",
           [](const Net& self) { return run_job(1, [&](Job& job) { return Net(job, self); }); })
      .def_property_readonly("sizes", [](const Net& self) { return self.architecture().sizes; })
      .def_property_readonly("activation",
                             [](const Net& self) { return self.architecture().activation; })
      .def_property_readonly("output", [](const Net& self) { return self.architecture().output; })
      .def_property_readonly("backbone",
                             [](const Net& self) { return self.architecture().backbone; })
      .def_property_readonly("backbone_shape",
                             [](const Net& self) { return self.architecture().backbone_shape; })
      .def_property_readonly("components",
                             [](const Net& self) { return self.architecture().components; })
      .def_property_readonly("shapes",
                             [](const Net& self) { return self.architecture().layer_shapes(); })
      .def_property_readonly("size", &Net::size)
      .def_readwrite("steps", &Net::steps)
      .def("get", plain_slot<Real>, "slot"_a)
      .def("parameters", [](const Net& self) { return plain_slot(self, Slot::values); })
      .def("is_finite", &Net::is_finite)
      .def(
          "set",
          [](Net& self, Slot slot, const Array<double>& plain) {
            run_job(1, [&, values = span_of(plain)](Job& job) { self.set(job, slot, values); });
          },
          "slot"_a, "plain"_a)
      .def(
          "predict",
          [](const Net& self, py::handle source, std::uint8_t wanted, int threads,
             const Maybe<std::int32_t>& rows, const Maybe<double>& line,
             const Maybe<double>& centres, const Maybe<double>& factors) {
            const Architecture& shape = self.architecture();
            const Predictions predictions{shape.output, wanted_of(wanted), span_of(line).data(),
                                          nullptr, shape.components};
            require(!line || line->size() == 2 * py::ssize_t{predictions.width(shape.sizes.back())},
                    "Each output needs an offset and a scale.");
            return predict_rows<Real>(self, shape.sizes.back(), predictions,
                                      Source(source, centres, factors), threads, rows,
                                      predictions.wanted == Wanted::means);
          },
          "source"_a, "wanted"_a, "threads"_a, "rows"_a, "line"_a = py::none(),
          "centres"_a = py::none(), "factors"_a = py::none())
      .def(
          "trainer",
          [](Net& self, const Features& features, const Maybe<std::int32_t>& labels,
             const Maybe<double>& targets, const Maybe<double>& weights,
             const Array<std::int32_t>& rows) {
            const Examples examples{features, span_of(labels), span_of(targets), span_of(weights)};
            return std::make_unique<Trainer<Real>>(self, examples, span_of(rows));
          },
          "features"_a, "labels"_a.noconvert(), "targets"_a.noconvert(), "weights"_a.noconvert(),
          "rows"_a, py::keep_alive<0, 1>(), py::keep_alive<0, 2>(), py::keep_alive<0, 3>(),
          py::keep_alive<0, 4>(), py::keep_alive<0, 5>());
}

}  // namespace

void register_network(py::module_& module) {
  register_choices(module);
  register_precision<float>(module, "32");
  register_precision<double>(module, "64");
}

}  // namespace hornbeam
