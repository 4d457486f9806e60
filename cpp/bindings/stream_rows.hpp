#pragma once

#include <optional>
#include <vector>

#include "bindings/records.hpp"
#include "bindings/shared_stream.hpp"

namespace hornbeam {

// Predicts or learns one row that brings nothing new, for one revision of a stream: a record or,
// without names, an array. The Python layer takes five times as long as a Hoeffding tree does, so
// it gets only what is declined here.
struct SingleRows {
  SharedStream* model;
  std::int64_t revision;
  std::optional<py::array> names;
  std::vector<Lookup> lookups;
  bool takes_missing;
  std::optional<py::dict> labels;  // a classifier's, with their numbers
  std::vector<std::uint8_t> is_categorical;
  std::vector<std::int64_t> places;
  std::size_t outputs;
  py::object array_type = py::module_::import("numpy").attr("ndarray");

  [[nodiscard]] py::object predict(py::handle row) const {
    std::vector<double> values;
    const std::optional<StreamBatch> batch = read(row, false, values);
    if (!batch) return py::none();
    return model->predict(*batch, revision, 1);
  }

  [[nodiscard]] bool learn(py::handle row, py::handle y) const {
    PyObject* value = y.ptr();
    if (PyList_CheckExact(value) && PyList_GET_SIZE(value) == 1) value = PyList_GET_ITEM(value, 0);
    if (labels) {
      value = PyDict_GetItemWithError(labels->ptr(), value);
      PyErr_Clear();  // a batch's labels cannot be hashed
    }
    const std::optional<double> target = value == nullptr ? std::nullopt : plain_number(value);
    if (!target || !std::isfinite(*target)) return false;
    std::vector<double> values;
    std::optional<StreamBatch> batch = read(row, true, values);
    if (!batch) return false;
    batch->targets = {&*target, 1};
    return model->learn(*batch, revision, revision, nullptr, 1);
  }

  std::optional<StreamBatch> read(py::handle row, bool learns, std::vector<double>& values) const {
    const auto columns = static_cast<std::int32_t>(is_categorical.size());
    StreamBatch batch{{1, columns, {}}, is_categorical, places, outputs};
    if (names) {
      values.resize(columns);
      // The Python layer names the column of a value that is refused.
      if (names->size() != columns ||
          !read_record(row, *names, lookups, {true, learns}, 1, values.data()) ||
          !std::ranges::all_of(values, [&](double x) { return is_allowed(x, takes_missing); }))
        return std::nullopt;
      batch.table.blocks = {{reinterpret_cast<const std::byte*>(values.data()), Dtype::f64, 0,
                             sizeof(double), 0, columns}};
      return batch;
    }
    // A subclass may be masked.
    if (!lookups.empty() || !py::type::handle_of(row).is(array_type)) return std::nullopt;
    const auto array = py::reinterpret_borrow<py::array>(row);
    const bool is_single = py::isinstance<py::array_t<float, 0>>(row);
    if (!(is_single || py::isinstance<py::array_t<double, 0>>(row)) || array.ndim() != 2 ||
        array.shape(0) != 1 || array.shape(1) != columns)
      return std::nullopt;
    batch.table.blocks = {{static_cast<const std::byte*>(array.data()),
                           is_single ? Dtype::f32 : Dtype::f64, 0, array.strides(1), 0, columns}};
    return batch;
  }
};

}  // namespace hornbeam
