#include <pybind11/native_enum.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "forest/forest.hpp"
#include "stream/stream_model.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

// A batch of under this many values times trees takes well under a second.
constexpr double max_uninterrupted_work = 1e7;

// The one model that changes in place, so the one that needs a lock. It is never awaited with the
// GIL.
class SharedStream {
 public:
  explicit SharedStream(StreamModel model)
      : model_(std::move(model)), settings_(model_.settings()) {}

  [[nodiscard]] const StreamSettings& settings() const { return settings_; }

  [[nodiscard]] std::int64_t batches() const { return batches_; }

  template <class Use>
  auto read(int threads, const Use& use) {
    return run_job(threads, [&](Job& job) {
      const std::shared_lock lock(mutex_);
      return use(job, model_);
    });
  }

  // A long batch is learned by a copy, so that Ctrl-C leaves the model as it was.
  void learn(const StreamBatch& batch, double* out, int threads) {
    const double work =
        static_cast<double>(batch.table.rows) * settings_.trees * (batch.table.columns + 10);
    run_job(threads, [&](Job& job) {
      const std::unique_lock lock(mutex_);
      if (work < max_uninterrupted_work) {
        Job whole(threads);
        model_.learn(whole, batch, out);
      } else {
        StreamModel draft = model_;
        draft.learn(job, batch, out);
        model_ = std::move(draft);
      }
      ++batches_;
    });
  }

 private:
  StreamModel model_;
  StreamSettings settings_;
  std::shared_mutex mutex_;
  std::atomic<std::int64_t> batches_ = 0;
};

Array<double> votes_for(const StreamBatch& batch) {
  return Array<double>({batch.table.rows, static_cast<std::int64_t>(batch.answers)});
}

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
  const StreamBatch batch{table_of(blocks), view_of<std::uint8_t>(is_nominal),
                          view_of<std::int64_t>(places), answers};
  Array<double> votes = votes_for(batch);
  model.read(threads, [&, out = votes.mutable_data()](Job& job, const StreamModel& own) {
    own.predict(job, batch, out);
  });
  return votes;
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
