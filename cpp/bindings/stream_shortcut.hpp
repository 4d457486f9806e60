#pragma once

#include <optional>
#include <vector>

#include "bindings/records.hpp"
#include "bindings/shared_stream.hpp"

namespace hornbeam {

// One row that brings nothing new: a dict or, without names, an array. The Python layer takes five
// times as long as a Hoeffding tree does, so it gets only what is declined here.
class StreamShortcut {
 public:
  StreamShortcut(SharedStream& model, py::tuple names, py::tuple levels,
                 std::optional<py::dict> labels, std::vector<std::int64_t> places,
                 std::size_t answers)
      : model_(model),
        names_(std::move(names)),
        levels_(std::move(levels)),
        labels_(std::move(labels)),
        places_(std::move(places)),
        answers_(answers),
        is_nominal_(model.settings().columns) {
    require((names_.empty() || names_.size() == is_nominal_.size()) &&
                levels_.size() <= is_nominal_.size(),
            "The names do not match the model's columns.");
    for (std::size_t j = 0; j < levels_.size(); ++j) is_nominal_[j] = levels_[j].is_none() ? 0 : 1;
  }

  [[nodiscard]] py::object predict(py::handle row) const {
    std::vector<double> values;
    const std::optional<StreamBatch> batch = read(row, values);
    if (!batch) return py::none();
    return predict_batch(model_, *batch, 1);
  }

  [[nodiscard]] bool learn(py::handle row, py::handle answer) const {
    PyObject* own = answer.ptr();
    if (PyList_CheckExact(own) && PyList_GET_SIZE(own) == 1) own = PyList_GET_ITEM(own, 0);
    const std::optional<double> target =
        plain_number(labels_ ? PyDict_GetItem(labels_->ptr(), own) : own);
    if (!target || !std::isfinite(*target)) return false;
    std::vector<double> values;
    std::optional<StreamBatch> batch = read(row, values);
    if (!batch) return false;
    batch->targets = {&*target, 1};
    model_.learn(*batch, nullptr, 1);
    return true;
  }

 private:
  std::optional<StreamBatch> read(py::handle row, std::vector<double>& values) const {
    const std::int32_t columns = model_.settings().columns;
    StreamBatch batch{{1, columns, {}}, is_nominal_, places_, answers_};
    if (!names_.empty()) {
      if (!PyDict_CheckExact(row.ptr())) return std::nullopt;
      values.resize(columns);
      if (!read_record(row, names_, levels_, values.data())) return std::nullopt;
      batch.table.blocks = {{reinterpret_cast<const std::byte*>(values.data()), Dtype::f64, 0,
                             sizeof(double), 0, columns}};
      return batch;
    }
    // A subclass may be masked.
    if (!levels_.empty() || !py::type::handle_of(row).is(array_type_)) return std::nullopt;
    const auto array = py::reinterpret_borrow<py::array>(row);
    const bool is_single = py::isinstance<py::array_t<float, 0>>(row);
    if (!(is_single || py::isinstance<py::array_t<double, 0>>(row)) || array.ndim() != 2 ||
        array.shape(0) != 1 || array.shape(1) != columns)
      return std::nullopt;
    batch.table.blocks = {{static_cast<const std::byte*>(array.data()),
                           is_single ? Dtype::f32 : Dtype::f64, 0, array.strides(1), 0, columns}};
    return batch;
  }

  SharedStream& model_;
  py::tuple names_;
  py::tuple levels_;
  std::optional<py::dict> labels_;  // a classifier's, with their numbers
  std::vector<std::int64_t> places_;
  std::size_t answers_;
  std::vector<std::uint8_t> is_nominal_;
  py::object array_type_ = py::module_::import("numpy").attr("ndarray");
};

}  // namespace hornbeam
