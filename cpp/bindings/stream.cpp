#include <pybind11/native_enum.h>

#include <memory>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/shared_stream.hpp"
#include "bindings/stream_shortcut.hpp"
#include "forest/forest.hpp"
#include "stream/stream_model.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

py::object learn_stream(SharedStream& model, const Blocks& blocks, py::handle is_nominal,
                        py::handle places, std::size_t answers, const Array<double>& targets,
                        const Maybe<double>& weights, bool tests_first, int threads) {
  const StreamBatch batch{table_of(blocks),
                          view_of<std::uint8_t>(is_nominal),
                          view_of<std::int64_t>(places),
                          answers,
                          span_of(targets),
                          span_of(weights)};
  if (!tests_first) {
    model.learn(batch, nullptr, threads);
    return py::none();
  }
  Array<double> votes = votes_for(batch);
  model.learn(batch, votes.mutable_data(), threads);
  return votes;
}

Array<double> predict_stream(SharedStream& model, const Blocks& blocks, py::handle is_nominal,
                             py::handle places, std::size_t answers, int threads) {
  return predict_batch(
      model,
      {table_of(blocks), view_of<std::uint8_t>(is_nominal), view_of<std::int64_t>(places), answers},
      threads);
}

template <auto Member>
auto property_of(SharedStream& model) {
  return model.read(1, [](Job& /*job*/, StreamModel& own) { return (own.*Member)(); });
}

}  // namespace

void register_stream(py::module_& module) {
  py::native_enum<StreamKind>(module, "StreamKind", "enum.Enum")
      .value("hoeffding", StreamKind::hoeffding)
      .value("adaptive", StreamKind::adaptive)
      .value("mondrian", StreamKind::mondrian)
      .finalize();
  py::native_enum<LeafRule>(module, "LeafRule", "enum.Enum")
      .value("constant", LeafRule::constant)
      .value("model", LeafRule::model)
      .value("adaptive", LeafRule::adaptive)
      .finalize();
  py::class_<StreamSettings>(module, "StreamSettings")
      .def(py::init<std::int32_t, Criterion, std::int32_t, std::uint64_t, double, double, double,
                    std::int32_t, std::int32_t, LeafRule, double, double, double, double,
                    std::int32_t>(),
           py::kw_only(), "columns"_a, "criterion"_a, "trees"_a = 1, "seed"_a = 0,
           "grace_period"_a = 1, "delta"_a = 1, "tau"_a = 0, "max_depth"_a = 1,
           "max_features"_a = 1, "leaf_rule"_a = LeafRule::constant, "max_bytes"_a = 1,
           "poisson_mean"_a = 1, "warning_delta"_a = 0, "drift_delta"_a = 0,
           "min_samples_split"_a = 2)
      .def_readonly("columns", &StreamSettings::columns)
      .def_readonly("criterion", &StreamSettings::criterion);
  py::class_<StreamShortcut>(module, "StreamShortcut")
      .def(py::init<SharedStream&, py::tuple, py::tuple, std::optional<py::dict>,
                    std::vector<std::int64_t>, std::size_t>(),
           py::keep_alive<1, 2>())
      .def("predict", &StreamShortcut::predict)
      .def("learn", &StreamShortcut::learn);
  py::class_<SharedStream>(module, "StreamModel")
      .def(py::init([](StreamKind kind, const StreamSettings& settings) {
        return std::make_unique<SharedStream>(StreamModel(kind, settings));
      }))
      .def_static("from_arrays",
                  [](const Array<std::int64_t>& integers, const Array<double>& reals) {
                    return std::make_unique<SharedStream>(
                        StreamModel(Reader(span_of(integers), span_of(reals))));
                  })
      .def("to_arrays",
           [](SharedStream& model) {
             const Writer stored = property_of<&StreamModel::write>(model);
             return py::dict("integers"_a = array_of(stored.integers),
                             "reals"_a = array_of(stored.reals));
           })
      .def("learn", learn_stream)
      .def("predict", predict_stream)
      .def("to_batch_tree",
           [](SharedStream& model, const Task& task, const std::vector<std::int32_t>& places) {
             return model.read(1, [&](Job& /*job*/, const StreamModel& own) {
               return Forest{
                   task,
                   {std::make_shared<const PackedTree>(own.to_batch_tree(task, places), task)}};
             });
           })
      .def_property_readonly("settings", &SharedStream::settings)
      .def_property_readonly("batches", &SharedStream::batches)
      .def_property_readonly("classes", property_of<&StreamModel::classes>)
      .def_property_readonly("leaves", property_of<&StreamModel::leaves>)
      .def_property_readonly("bytes", property_of<&StreamModel::bytes>)
      .def_property_readonly("drifts", property_of<&StreamModel::drifts>);
}

}  // namespace hornbeam
