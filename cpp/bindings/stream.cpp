#include <pybind11/native_enum.h>

#include <memory>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "bindings/shared_stream.hpp"
#include "bindings/stream_rows.hpp"
#include "serving/forest.hpp"
#include "stream/stream_model.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

// The caller keeps out other batches that could change the revision.
py::object learn_stream(SharedStream& model, std::int64_t next_revision, const Blocks& blocks,
                        py::handle is_categorical, py::handle places, std::size_t outputs,
                        const Array<double>& targets, const Maybe<double>& weights,
                        const std::vector<NewColumn>& new_columns, int threads, bool tests_first) {
  const StreamBatch batch{table_of(blocks),
                          view_of<std::uint8_t>(is_categorical),
                          view_of<std::int64_t>(places),
                          outputs,
                          span_of(targets),
                          span_of(weights),
                          new_columns};
  std::optional<Array<double>> votes;
  if (tests_first) votes = SharedStream::votes_for(batch);
  require(model.learn(batch, model.revision(), next_revision,
                      votes ? votes->mutable_data() : nullptr, threads),
          "Another estimator is changing the same model.");
  return py::cast(votes);
}

py::object predict_stream(SharedStream& model, std::int64_t revision, const Blocks& blocks,
                          py::handle is_categorical, py::handle places, std::size_t outputs,
                          int threads) {
  const StreamBatch batch{table_of(blocks), view_of<std::uint8_t>(is_categorical),
                          view_of<std::int64_t>(places), outputs};
  Array<double> votes = SharedStream::votes_for(batch);
  if (!model.predict(batch, revision, votes.mutable_data(), threads)) return py::none();
  return votes;
}

template <auto Member>
auto property_of(SharedStream& model) {
  return model.read(1, [](Job& /*job*/, StreamModel& stream) { return (stream.*Member)(); });
}

}  // namespace

void register_stream(py::module_& module) {
  py::native_enum<StreamKind>(module, "StreamKind", "enum.Enum")
      .value("hoeffding", StreamKind::hoeffding)
      .value("adaptive", StreamKind::adaptive)
      .value("mondrian", StreamKind::mondrian)
      .value("sparse_hoeffding", StreamKind::sparse_hoeffding)
      .value("sparse_adaptive", StreamKind::sparse_adaptive)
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
             return model.read(1, [&](Job& /*job*/, const StreamModel& stream) {
               return Forest{
                   task,
                   {std::make_shared<const PackedTree>(stream.to_batch_tree(task, places), task)}};
             });
           })
      .def_property_readonly("settings", property_of<&StreamModel::settings>)
      .def_property_readonly("revision", &SharedStream::revision)
      .def_property_readonly("may_change_kind", &SharedStream::may_change_kind)
      .def_property_readonly("rows", property_of<&StreamModel::rows>)
      .def_property_readonly("classes", property_of<&StreamModel::classes>)
      .def_property_readonly("leaves", property_of<&StreamModel::leaves>)
      .def_property_readonly("bytes", property_of<&StreamModel::bytes>)
      .def_property_readonly("drifts", property_of<&StreamModel::drifts>);
  module.def("bind_single_rows", bind_single_rows);
}

}  // namespace hornbeam
